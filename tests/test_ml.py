"""One set of tests for Spark's Word2Vec and ours. Whatever differs must be on the migration page."""

import re

import pytest
from helpers import ROOT, made_model, topic_rows
from pyspark.ml import Pipeline, PipelineModel, feature
from pyspark.ml.linalg import Vectors

from pmivec_spark import ml

COLUMNS = {"inputCol": "words", "outputCol": "vector"}
ROWS = [(row,) for row in topic_rows(200)]


@pytest.fixture(scope="module")
def documents(spark):
    return spark.createDataFrame(ROWS, ["words"])


@pytest.fixture(scope="module")
def fitted(documents):
    return {
        module: module.Word2Vec(vectorSize=6, minCount=0, windowSize=3, seed=-5, **COLUMNS).fit(documents)
        for module in (feature, ml)
    }


@pytest.fixture(params=[feature, ml], ids=["spark", "pmivec"])
def module(request):
    return request.param


@pytest.fixture
def model(fitted, module):
    return fitted[module]


def test_a_row_gets_the_mean_of_its_words(spark, model):
    vectors = {row.word: row.vector.toArray() for row in model.getVectors().collect()}
    assert vectors.keys() == {word for (row,) in ROWS for word in row}
    rows = spark.createDataFrame([(["t1w0", "unknown", "t2w1"],), ([],), (["T1W0"],)], ["words"])
    mixed, empty, upper = (row.vector.toArray() for row in model.transform(rows).collect())
    assert mixed == pytest.approx((vectors["t1w0"] + vectors["t2w1"]) / 3, abs=1e-6)
    assert empty.tolist() == upper.tolist() == [0] * 6
    [(word, score)] = model.findSynonyms(Vectors.dense(vectors["t1w0"]), 1).collect()
    assert (word, score) == ("t1w0", pytest.approx(1, abs=1e-5))
    found = model.findSynonyms("t1w0", 500).collect()
    assert {row.word for row in found} == vectors.keys() - {"t1w0"} and found[0].similarity >= found[
        1
    ].similarity


def test_a_model_reports_its_parameters(spark, model):
    assert (model.getVectorSize(), model.getMinCount(), model.getWindowSize(), model.getSeed()) == (
        6,
        0,
        3,
        -5,
    )
    assert model.copy({model.outputCol: "other"}).getOutputCol() == "other" != model.getOutputCol()


def test_a_later_stage_knows_the_size_even_in_a_stream(spark, model, documents, tmp_path):
    assembler = feature.VectorAssembler(inputCols=["vector"], outputCol="all", handleInvalid="keep")
    expected = assembler.transform(model.transform(documents)).first()
    documents.coalesce(1).write.parquet(path := str(tmp_path / "stream"))
    stream = assembler.transform(model.transform(spark.readStream.schema(documents.schema).parquet(path)))
    stream.writeStream.format("memory").queryName("streamed").trigger(
        availableNow=True
    ).start().awaitTermination()
    assert spark.table("streamed").first() == expected


def test_pipelines_save_and_load(spark, module, tmp_path):
    frame = spark.createDataFrame([(" ".join(row),) for (row,) in ROWS], ["text"])
    word2vec = module.Word2Vec(**COLUMNS).setVectorSize(6).setSeed(-5)
    Pipeline(stages=[feature.Tokenizer(inputCol="text", outputCol="words"), word2vec]).save(
        str(tmp_path / "recipe")
    )
    fitted = Pipeline.load(str(tmp_path / "recipe")).fit(frame)
    fitted.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    assert isinstance(loaded.stages[1], module.Word2VecModel) and loaded.stages[1].getVectorSize() == 6
    assert loaded.transform(frame).head(5) == fitted.transform(frame).head(5)


def test_every_difference_is_on_the_migration_page(spark, fitted, documents):
    def observed(module, model):
        def outcome(action):
            try:
                return action()
            except Exception as error:
                return type(error).__name__

        def public(kind):
            return {name for name in dir(kind) if name[0] != "_"}

        def transformed(rows, kind):
            return model.transform(spark.createDataFrame(rows, f"words {kind}")).first().vector

        defaults = {param.name: value for param, value in module.Word2Vec().extractParamMap().items()}
        frames = model.getVectors(), model.findSynonyms("t1w0", 2), model.transform(documents)
        return {
            "names": (public(feature.Word2Vec) - public(module.Word2Vec), public(feature.Word2VecModel) - public(module.Word2VecModel)),
            "extra parameters": sorted(defaults),
            "defaults": {name: defaults[name] for name in ("vectorSize", "minCount", "windowSize", "numPartitions", "maxIter", "stepSize", "maxSentenceLength")},
            "default seed": defaults["seed"],
            "columns": [(frame.dtypes, frame.count()) for frame in frames],
            "metadata": frames[2].schema["vector"].metadata,
            "nullable columns": [[field.nullable for field in frame.schema] for frame in frames],
            "empty rows": type(transformed([([],)], "array<string>")),
            "null rows": outcome(lambda: transformed([(None,)], "array<string>").size),
            "other input": outcome(lambda: transformed([("t1w0",)], "string").size),
            "errors": [outcome(lambda: model.findSynonymsArray("unknown", 1)), outcome(lambda: model.transform(frames[2]))],
        }  # fmt: skip

    theirs, ours = (observed(*each) for each in fitted.items())
    page = (
        (ROOT / "docs/migrating.md").read_text(encoding="utf-8").split("### Differences")[1].split("\n#")[0]
    )
    listed = {name.lower() for name in re.findall(r"^\| ([^|]+) \|", page, re.MULTILINE)}
    assert {name for name in theirs if theirs[name] != ours[name]} == listed & theirs.keys(), (theirs, ours)


def test_a_model_tells_how_it_was_trained(spark, documents, tmp_path):
    (inner := made_model(["a"], [[1, 2]]))._stored.record.counts.settings["window"] = 4
    inner._stored.settings["window"] = 4
    ml.Word2VecModel(inner).save(str(tmp_path / "wrapped"))
    assert (
        ml.Word2VecModel(inner).getWindowSize()
        == ml.Word2VecModel.load(str(tmp_path / "wrapped")).getWindowSize()
        == 4
    )
    model = ml.Word2Vec(windowSize=5, settings={"window": 2, "dim": 6}, **COLUMNS).fit(documents)
    assert (model.getWindowSize(), model.getVectorSize()) == (2, 6)
    assert model.findSynonymsArray("t1w0", 1)[0][0].startswith("t1")
