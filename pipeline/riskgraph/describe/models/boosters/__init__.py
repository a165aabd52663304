"""The presets of LightGBM, XGBoost and CatBoost."""
