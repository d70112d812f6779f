"""Stand-ins for `pyspark.ml.feature.Word2Vec` and `Word2VecModel`."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

from pyspark.ml import Estimator
from pyspark.ml import Model as SparkModel
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vector
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCol, HasMaxIter, HasOutputCol, HasSeed, HasStepSize
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
    MLReadable,
    MLWritable,
)
from pyspark.sql import DataFrame, SparkSession

from pmivec_spark import config
from pmivec_spark.api.model import Model, stored_in
from pmivec_spark.errors import InputError, did_you_mean
from pmivec_spark.job import Job
from pmivec_spark.loading import open_model
from pmivec_spark.model import vectors_stage
from pmivec_spark.model.saving import store_copy
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import Progress
from pmivec_spark.run.training_jobs import train_in_memory
from pmivec_spark.spark import compat
from pmivec_spark.spark.connect_transport import ConnectTransport
from pmivec_spark.spark.hadoop import locate_on
from pmivec_spark.storage.folders import claimed

__all__ = ["Word2Vec", "Word2VecModel"]

_MODEL_FOLDER = "model"
_UPLOADED: "WeakKeyDictionary[Model, dict[Any, Callable[[], StoredModel]]]" = WeakKeyDictionary()
_TRAINED = {"vectorSize": "dim", "minCount": "min_count", "windowSize": "window", "seed": "seed"}


def _param(name: str, doc: str, converter: Any = TypeConverters.toInt) -> Param[Any]:
    return Param(Params._dummy(), name, doc, converter)


def _getter(name: str) -> Any:
    return lambda self: self.getOrDefault(name)


def _setter(name: str) -> Any:
    return lambda self, value: self._set(**{name: value})


class _Word2VecParams(HasInputCol, HasOutputCol, HasSeed, HasMaxIter, HasStepSize):
    """`maxIter`, `stepSize` and `maxSentenceLength` are accepted and have no effect."""

    vectorSize = _param("vectorSize", "the length of a vector")
    minCount = _param("minCount", "leave out words seen fewer times")
    windowSize = _param("windowSize", "the greatest distance between the words of a pair")
    numPartitions = _param(
        "numPartitions", "partitions of the pairs, if set; the vectors are the same for any"
    )
    maxSentenceLength = _param("maxSentenceLength", "no effect: a row is never cut")
    settings = _param("settings", "other pmivec settings, such as {'form': 'signed'}", dict)
    guess = _param("guess", "give an unknown word a vector from its spelling", TypeConverters.toBoolean)

    getGuess, setGuess = _getter("guess"), _setter("guess")
    getVectorSize, getMinCount, getWindowSize = map(_getter, ("vectorSize", "minCount", "windowSize"))
    getNumPartitions, getMaxSentenceLength, getSettings = map(
        _getter, ("numPartitions", "maxSentenceLength", "settings")
    )
    setInputCol, setOutputCol = map(_setter, ("inputCol", "outputCol"))

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            vectorSize=100, minCount=5, windowSize=5, numPartitions=1, maxSentenceLength=1000,
            maxIter=1, stepSize=0.025, seed=0, settings={}, guess=False,
        )  # fmt: skip


class Word2Vec(
    Estimator["Word2VecModel"], _Word2VecParams, DefaultParamsReadable["Word2Vec"], DefaultParamsWritable
):
    """Fits PMI vectors to a column of token arrays, or of text. Parameters are given by keyword."""

    setVectorSize, setMinCount, setWindowSize = map(_setter, ("vectorSize", "minCount", "windowSize"))
    setNumPartitions, setMaxSentenceLength, setSettings = map(
        _setter, ("numPartitions", "maxSentenceLength", "settings")
    )
    setSeed, setMaxIter, setStepSize = map(_setter, ("seed", "maxIter", "stepSize"))

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> "Word2Vec":
        for name in params.keys() - {param.name for param in self.params}:
            hint = did_you_mean(name, [param.name for param in self.params])
            raise TypeError(f"Word2Vec has no parameter {name!r}.{hint}")
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _fit(self, dataset: DataFrame) -> "Word2VecModel":
        chosen = {
            "column": self.getInputCol(),
            "dim": self.getVectorSize(),
            "min_count": self.getMinCount() or 1,
            "window": self.getWindowSize(),
            "seed": self.getSeed() % 2**64,
            "partitions": self.getNumPartitions() if self.isSet("numPartitions") else None,
        }
        job = Job(config.given(None, chosen | self.getSettings()), Progress(quiet=True))
        model = Word2VecModel(Model(train_in_memory(job, dataset)))._resetUid(self.uid)
        return self._copyValues(model)._as_trained()


class Word2VecModel(SparkModel, _Word2VecParams, MLReadable["Word2VecModel"], MLWritable):
    """`model` is the `pmivec_spark.Model` inside. Wrap any loaded one: `Word2VecModel(pmivec.load(path))`."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self._setDefault(guess=stored_in(model).guess)
        self._as_trained()

    def _as_trained(self) -> "Word2VecModel":
        """The parameters that only training heeds tell what it did, which `settings` may have overruled."""
        settings = self.model.settings
        for name, setting in _TRAINED.items():
            value = (settings[setting] + 2**63) % 2**64 - 2**63  # Spark's seeds are signed
            self._setDefault(**{name: value})
            if self.getOrDefault(name) != value and (name, self.getOrDefault(name), value) != (
                "minCount",
                0,
                1,
            ):
                self._set(**{name: value})
        return self

    def getVectors(self) -> DataFrame:
        """Columns `word` and `vector`."""
        spark = SparkSession.active()
        frame = vectors_stage.vector_table(spark, self._shared(spark), len(self.model))
        return frame.select("word", array_to_vector(frame["vector"]).alias("vector"))

    def findSynonymsArray(self, word: str | Vector, num: int) -> list[tuple[str, float]]:
        if isinstance(word, str | int):
            same = self.getGuess() == (stored := stored_in(self.model)).guess
            return list(
                (self.model if same else Model(stored.portable(self.getGuess()))).neighbors(word, num)
            )
        return list(self.model.nearest(word.toArray() if isinstance(word, Vector) else word, num))

    def findSynonyms(self, word: str | Vector, num: int) -> DataFrame:
        """Columns `word` and `similarity`, the cosine."""
        return SparkSession.active().createDataFrame(
            self.findSynonymsArray(word, num), "word string, similarity double"
        )

    def _transform(self, dataset: DataFrame) -> DataFrame:
        """As Spark's does: the sum of the known words' vectors, over the number of all the words."""
        if self.getOutputCol() in dataset.columns:
            raise InputError(f"The column {self.getOutputCol()!r} already exists. Set another outputCol.")
        vectors = vectors_stage.text_vectors(
            dataset, self.getInputCol(), "the DataFrame", self._shared(dataset.sparkSession), mean=True
        )
        size = {"ml_attr": {"num_attrs": self.model.dim}}  # which later stages cannot look up in a stream
        name = self.getOutputCol()
        return dataset.withColumn(name, array_to_vector(vectors["vector"])).withMetadata(name, size)

    def _shared(self, spark: SparkSession) -> Callable[[], StoredModel]:
        model = stored_in(self.model).portable(self.getGuess())
        if not compat.is_connect(spark):  # Spark broadcasts a large closure, and frees it with the plan
            return lambda: model
        uploaded = _UPLOADED.setdefault(self.model, {})
        if (key := (spark, self.getGuess())) not in uploaded:
            uploaded[key] = ConnectTransport(spark).share(model, ExitStack())
        return uploaded[key]

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader["Word2VecModel"]:
        return _Reader(cls)  # type: ignore[arg-type]


class _Writer(DefaultParamsWriter):
    instance: Word2VecModel

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        with claimed(locate_on(self.sparkSession, path) / _MODEL_FOLDER) as folder:
            store_copy(stored_in(self.instance.model), folder)


class _Reader(DefaultParamsReader[Word2VecModel]):
    def load(self, path: str) -> Word2VecModel:
        metadata = self.loadMetadata(path, compat.metadata_source(self))
        stored = open_model(locate_on(self.sparkSession, path) / _MODEL_FOLDER)
        model = Word2VecModel(Model(stored))._resetUid(metadata["uid"])
        self.getAndSetParams(model, metadata)
        return model._as_trained()
