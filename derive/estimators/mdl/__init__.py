"""The MDL estimator of Section V."""
