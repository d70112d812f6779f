"""The numerics: numpy, scipy and Arrow only. Nothing here imports Spark."""
