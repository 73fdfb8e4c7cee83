"""A LOG as Parquet. Only this part of the engine needs polars, and no worker imports it."""
