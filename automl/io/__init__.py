"""Files and Arrow data as DataFrames. From `automl`, this package imports only `errors` and `limits`."""
