"""Training on a Dask cluster: the driver's runs, and what each worker keeps."""
