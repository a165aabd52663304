import json

import pytest

import riskgraph as rg
from riskgraph.credentials import safe_url, without_credentials


@pytest.mark.parametrize(
    "text",
    [
        "https://ada:hunter2@host/table.csv",
        "https://hunter2@host/table.csv",
        "sftp://ada:a/b@c+hunter2@host/table.csv",
        "sftp://ada:hunter2?x@host/table.csv",
        "zip://folder/a.csv::https://ada:hunter2@host/a.zip",
        "Could not read 'https://host:8443/t.csv?sig=a@hunter2&x=1'.",
        "https://host/t.csv?next=https://other/&sig=hunter2",
        "Client(api_key='a, hunter2', retries=3)",
        "Client(sessionToken=hunter2)",
        "{'headers': {'Authorization': 'Bearer hunter2'}}",
        "export AWS_SECRET_ACCESS_KEY=a/hunter2",
        "PGPASSWORD=hunter2 psql",
        "DRIVER=x;UID=ada;PWD=hunter2;",
        "Client(db_pass=hunter2)",
        "Client(api_key_2=hunter2)",
        "login --password hunter2",
        "options:\n  password: a, hunter2\n  user: ada",
        "options:\n  - secret: |\n      first\n      hunter2\nnext: 1",
        "options: {key: hunter2, region: north}",
    ],
)
def test_a_credential_is_hidden_in_text_and_in_json(text):
    assert "hunter2" not in without_credentials(text)
    hidden = without_credentials(json.dumps({"a": [text], "token": {"b": "hunter2"}, "kept": "as@it is"}))
    assert "hunter2" not in hidden
    assert json.loads(hidden)["kept"] == "as@it is"


@pytest.mark.parametrize(
    "text",
    [
        "CountVectorizer(token_pattern='[a-z]+', tokenizer=None, max_tokens=3)",
        "monkey: 1\nkeyword: a\nauthor: ada@example.org",
        "KeyError: 'age'",
        "s3://bucket/ada@example.org/store",
        "abfs://container@account.dfs.core.windows.net/store",
        "results/what?/a@b",
        '{"data":   {"path": "s3://bucket/t.csv"}}',
    ],
)
def test_other_text_is_untouched(text):
    assert without_credentials(text) == text


def test_a_url_keeps_its_host_and_path():
    assert safe_url("https://ada:hunter2@host:8443/a/t.csv?sig=1") == "https://host:8443/a/t.csv"


def test_the_environments_secrets_are_hidden_under_any_name(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2-hunter2")
    assert without_credentials("refused hunter2-hunter2 twice") == "refused *** twice"


def test_keys_in_an_s3_url_are_refused_and_not_repeated(monkeypatch):
    monkeypatch.setattr("fsspec.url_to_fs", lambda *_, **__: pytest.fail("the URL was used"))
    with pytest.raises(rg.InputError, match="AWS_ACCESS_KEY_ID") as caught:
        rg.open("s3://ada:hunter2/x@bucket/store")
    assert "hunter2" not in str(caught.value)
