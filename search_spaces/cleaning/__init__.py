"""Steps that clean the features, the target or the row weights."""
