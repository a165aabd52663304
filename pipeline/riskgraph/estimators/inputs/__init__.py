"""The columns that estimators are given: their containers, kinds, spellings and time zones."""
