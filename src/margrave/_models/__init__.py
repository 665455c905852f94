"""The plain models: each packs input, predicts and saves, without scikit-learn or a solver."""
