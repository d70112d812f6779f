"""The Spark stages: corpus → vocabulary → pairs and PMI → fit."""
