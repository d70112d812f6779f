"""Stand-ins for `pyspark.ml.feature.Word2Vec` and `Word2VecModel`. docs/migrating.md lists the differences.

A saved pipeline names this module and these two classes, so none of the three can be renamed. A saved model
is Spark's usual metadata, beside a folder with an ordinary pmivec model.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar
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
from pmivec_spark.model.export import export_schema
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

_Stage = TypeVar("_Stage", bound="_Word2VecParams")
# A function that a task calls to get the model.
_SharedModel = Callable[[], StoredModel]
# A model is uploaded to a Spark Connect session once for each value of `guess`. The uploads are kept here and
# not in the stage, because Spark ML copies stages freely.
_UPLOADS: "WeakKeyDictionary[Model, dict[tuple[SparkSession, bool], _SharedModel]]" = WeakKeyDictionary()


def _param(name: str, doc: str, converter: Callable[[Any], Any] = TypeConverters.toInt) -> Param[Any]:
    return Param(Params._dummy(), name, doc, converter)


def _as_unsigned(seed: int) -> int:
    """Spark's seeds are signed 64-bit numbers, and ours are unsigned ones with the same bits."""
    return seed % 2**64


def _as_signed(seed: int) -> int:
    return seed - 2**64 if seed >= 2**63 else seed


class _Word2VecParams(HasInputCol, HasOutputCol, HasSeed, HasMaxIter, HasStepSize):
    """Spark's parameters, with `settings` and `guess` added.

    `maxIter`, `stepSize` and `maxSentenceLength` are accepted and have no effect.
    """

    vectorSize = _param("vectorSize", "the length of a vector")
    minCount = _param("minCount", "leave out words seen fewer times")
    windowSize = _param("windowSize", "the greatest distance between the words of a pair")
    numPartitions = _param(
        "numPartitions", "partitions of the pairs, if set; the vectors are the same for any"
    )
    maxSentenceLength = _param("maxSentenceLength", "no effect: a row is never cut")
    settings = _param("settings", "other pmivec settings, such as {'form': 'signed'}", dict)
    guess = _param("guess", "give an unknown word a vector from its spelling", TypeConverters.toBoolean)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            vectorSize=100,
            minCount=5,
            windowSize=5,
            numPartitions=1,
            maxSentenceLength=1000,
            maxIter=1,
            stepSize=0.025,
            seed=0,
            settings={},
            guess=False,
        )

    def getVectorSize(self) -> int:
        return self.getOrDefault(self.vectorSize)

    def getMinCount(self) -> int:
        return self.getOrDefault(self.minCount)

    def getWindowSize(self) -> int:
        return self.getOrDefault(self.windowSize)

    def getNumPartitions(self) -> int:
        return self.getOrDefault(self.numPartitions)

    def getMaxSentenceLength(self) -> int:
        return self.getOrDefault(self.maxSentenceLength)

    def getSettings(self) -> dict[str, Any]:
        return self.getOrDefault(self.settings)

    def getGuess(self) -> bool:
        return self.getOrDefault(self.guess)

    def setGuess(self: _Stage, value: bool) -> _Stage:
        return self._set(guess=value)

    def setInputCol(self: _Stage, value: str) -> _Stage:
        return self._set(inputCol=value)

    def setOutputCol(self: _Stage, value: str) -> _Stage:
        return self._set(outputCol=value)


class Word2Vec(
    Estimator["Word2VecModel"], _Word2VecParams, DefaultParamsReadable["Word2Vec"], DefaultParamsWritable
):
    """Fits PMI vectors to a column of token arrays, or of text. Parameters are given by keyword.

        model = Word2Vec(inputCol="words", outputCol="vector", vectorSize=100).fit(documents)

    `settings` takes any setting of `pmivec.train`, and overrides Spark's parameter of the same meaning.
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> "Word2Vec":
        """Set several parameters. One that is None is left as it is."""
        known_names = [param.name for param in self.params]
        for name in params:
            if name not in known_names:
                raise TypeError(f"Word2Vec has no parameter {name!r}.{did_you_mean(name, known_names)}")
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def setVectorSize(self, value: int) -> "Word2Vec":
        return self._set(vectorSize=value)

    def setMinCount(self, value: int) -> "Word2Vec":
        return self._set(minCount=value)

    def setWindowSize(self, value: int) -> "Word2Vec":
        return self._set(windowSize=value)

    def setNumPartitions(self, value: int) -> "Word2Vec":
        return self._set(numPartitions=value)

    def setMaxSentenceLength(self, value: int) -> "Word2Vec":
        return self._set(maxSentenceLength=value)

    def setSettings(self, value: dict[str, Any]) -> "Word2Vec":
        return self._set(settings=value)

    def setSeed(self, value: int) -> "Word2Vec":
        return self._set(seed=value)

    def setMaxIter(self, value: int) -> "Word2Vec":
        return self._set(maxIter=value)

    def setStepSize(self, value: float) -> "Word2Vec":
        return self._set(stepSize=value)

    def _fit(self, dataset: DataFrame) -> "Word2VecModel":
        chosen = {
            "column": self.getInputCol(),
            "dim": self.getVectorSize(),
            "min_count": self.getMinCount() or 1,  # Spark allows 0, which means the same
            "window": self.getWindowSize(),
            "seed": _as_unsigned(self.getSeed()),
            # Spark's default is one partition, which would waste a cluster.
            "partitions": self.getNumPartitions() if self.isSet("numPartitions") else None,
        }
        job = Job(config.given(None, chosen | self.getSettings()), Progress(quiet=True))
        stored = train_in_memory(job, dataset)

        model = Word2VecModel(Model(stored))
        model._resetUid(self.uid)
        self._copyValues(model)
        model._match_params_to_training()
        return model


class Word2VecModel(SparkModel, _Word2VecParams, MLReadable["Word2VecModel"], MLWritable):
    """A Spark ML stage around a `pmivec_spark.Model`, which is its attribute `model`.

    Get one from `Word2Vec.fit`, or wrap any model: `Word2VecModel(pmivec.load(path))`.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self._setDefault(guess=stored_in(model).guess)
        self._match_params_to_training()

    def getVectors(self) -> DataFrame:
        """A row for each word, with the columns `word` and `vector`."""
        spark = SparkSession.active()
        schema = export_schema(stored_in(self.model))
        frame = vectors_stage.vector_table(spark, self._share_model(spark), len(self.model), schema)
        return frame.select("word", array_to_vector(frame["vector"]).alias("vector"))

    def findSynonymsArray(self, word: str | Vector, num: int) -> list[tuple[str, float]]:
        """The `num` nearest words to a word or a vector, each with its cosine."""
        if isinstance(word, str | int):
            return list(self._model_with_guess().neighbors(word, num, plain=True))
        vector = word.toArray() if isinstance(word, Vector) else word
        return list(self.model.nearest(vector, num, plain=True))

    def findSynonyms(self, word: str | Vector, num: int) -> DataFrame:
        """The result of `findSynonymsArray`, in the columns `word` and `similarity`."""
        spark = SparkSession.active()
        return spark.createDataFrame(self.findSynonymsArray(word, num), "word string, similarity double")

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader["Word2VecModel"]:
        return _Reader(cls)  # type: ignore[arg-type]

    def _transform(self, dataset: DataFrame) -> DataFrame:
        """As in Spark, a row gets the sum of its known words' vectors, over the number of all its words."""
        output = self.getOutputCol()
        if output in dataset.columns:
            raise InputError(f"The column {output!r} already exists. Set another outputCol.")

        model = self._share_model(dataset.sparkSession)
        embedded = vectors_stage.text_vectors(
            dataset, self.getInputCol(), "the DataFrame", model, vectors_stage.MEAN
        )
        result = dataset.withColumn(output, array_to_vector(embedded["vector"]))
        # Later stages need the vectors' size, and in a stream they cannot read a row to find it.
        return result.withMetadata(output, {"ml_attr": {"num_attrs": self.model.dim}})

    def _match_params_to_training(self) -> None:
        """Make the parameters tell what training really used, since `settings` may have overridden them."""
        settings = self.model.settings
        trained_values = {
            "vectorSize": settings["dim"],
            "minCount": settings["min_count"],
            "windowSize": settings["window"],
            "seed": _as_signed(settings["seed"]),
        }
        self._setDefault(**trained_values)
        for name, trained_value in trained_values.items():
            value = self.getOrDefault(name)
            if name == "minCount" and value == 0:  # it was trained as 1, which means the same
                value = 1
            if value != trained_value:
                self._set(**{name: trained_value})

    def _model_with_guess(self) -> Model:
        """The model, guessing unknown words or not as this stage's parameter says."""
        stored = stored_in(self.model)
        if stored.guess == self.getGuess():
            return self.model
        return Model(stored.copy_for_tasks(self.getGuess()))

    def _share_model(self, spark: SparkSession) -> _SharedModel:
        model = stored_in(self.model).copy_for_tasks(self.getGuess())
        if not compat.is_connect(spark):
            # Spark broadcasts a large closure by itself, and frees it with the plan.
            return lambda: model

        uploads = _UPLOADS.setdefault(self.model, {})
        key = (spark, self.getGuess())
        if key not in uploads:
            # Nothing closes this stack, since a lazy DataFrame may need the upload at any later time.
            uploads[key] = ConnectTransport(spark).share(model, ExitStack())
        return uploads[key]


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

        model = Word2VecModel(Model(stored))
        model._resetUid(metadata["uid"])
        self.getAndSetParams(model, metadata)
        model._match_params_to_training()
        return model
