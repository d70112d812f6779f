"""One set of tests for Spark's Word2Vec and ours. Whatever differs must be on the migration page."""

import re
from dataclasses import replace
from functools import cache

import pytest
from helpers import ROOT, made_model, topic_rows
from pyspark.ml import Pipeline, PipelineModel, feature
from pyspark.ml.linalg import Vectors

from pmivec_spark import ml
from pmivec_spark.api.model import Model, stored_in

COLUMNS = {"inputCol": "words", "outputCol": "vector"}
ROWS = topic_rows(200)
SPARK_PARAMETERS = [
    "vectorSize",
    "minCount",
    "windowSize",
    "numPartitions",
    "maxIter",
    "stepSize",
    "maxSentenceLength",
]

for_both = pytest.mark.parametrize("module", [feature, ml], ids=["spark", "pmivec"])
for_both_and_ours_end_to_end = pytest.mark.parametrize(
    "module", [pytest.param(feature, id="spark"), pytest.param(ml, id="pmivec", marks=pytest.mark.end_to_end)]
)


@pytest.fixture(scope="module")
def documents(spark):
    return spark.createDataFrame([(row,) for row in ROWS], ["words"])


@pytest.fixture(scope="module")
def fit(documents):
    """A function that gives the fitted model of Spark's module or of ours, and fits each only once."""

    @cache
    def fit(module):
        return module.Word2Vec(vectorSize=6, minCount=0, windowSize=3, seed=-5, **COLUMNS).fit(documents)

    return fit


@for_both_and_ours_end_to_end
def test_a_row_gets_the_mean_of_its_words(spark, fit, module):
    model = fit(module)
    vectors = {row.word: row.vector.toArray() for row in model.getVectors().collect()}
    assert vectors.keys() == {word for row in ROWS for word in row}

    rows = spark.createDataFrame([(["t1w0", "unknown", "t2w1"],), ([],), (["T1W0"],)], ["words"])
    mixed, empty, upper_case = (row.vector.toArray() for row in model.transform(rows).collect())
    assert mixed == pytest.approx((vectors["t1w0"] + vectors["t2w1"]) / 3, abs=1e-6)
    assert empty.tolist() == [0] * 6
    assert upper_case.tolist() == [0] * 6


@for_both
def test_synonyms_of_a_vector_include_its_word_and_those_of_a_word_do_not(fit, module):
    model = fit(module)
    vectors = {row.word: row.vector.toArray() for row in model.getVectors().collect()}

    [nearest] = model.findSynonyms(Vectors.dense(vectors["t1w0"]), 1).collect()
    assert nearest.word == "t1w0"
    assert nearest.similarity == pytest.approx(1, abs=1e-5)

    synonyms = model.findSynonyms("t1w0", 500).collect()
    assert {row.word for row in synonyms} == vectors.keys() - {"t1w0"}
    assert synonyms[0].similarity >= synonyms[1].similarity


@for_both
def test_a_model_reports_its_parameters(fit, module):
    model = fit(module)
    assert model.getVectorSize() == 6
    assert model.getMinCount() == 0
    assert model.getWindowSize() == 3
    assert model.getSeed() == -5
    assert model.copy({model.outputCol: "other"}).getOutputCol() == "other"
    assert model.getOutputCol() == "vector"


@for_both
def test_a_later_stage_knows_the_size_even_in_a_stream(spark, fit, module, documents, tmp_path):
    model = fit(module)
    assembler = feature.VectorAssembler(inputCols=["vector"], outputCol="all", handleInvalid="keep")
    expected = assembler.transform(model.transform(documents)).first()

    path = str(tmp_path / "stream")
    documents.coalesce(1).write.parquet(path)
    stream = spark.readStream.schema(documents.schema).parquet(path)
    assembled = assembler.transform(model.transform(stream))
    query = assembled.writeStream.format("memory").queryName("streamed").trigger(availableNow=True).start()
    query.awaitTermination()
    assert spark.table("streamed").first() == expected


@for_both_and_ours_end_to_end
def test_pipelines_save_and_load(spark, module, tmp_path):
    frame = spark.createDataFrame([(" ".join(row),) for row in ROWS], ["text"])
    tokenizer = feature.Tokenizer(inputCol="text", outputCol="words")
    word2vec = module.Word2Vec(**COLUMNS).setVectorSize(6).setSeed(-5)
    Pipeline(stages=[tokenizer, word2vec]).save(str(tmp_path / "recipe"))

    fitted = Pipeline.load(str(tmp_path / "recipe")).fit(frame)
    fitted.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))

    assert isinstance(loaded.stages[1], module.Word2VecModel)
    assert loaded.stages[1].getVectorSize() == 6
    assert loaded.transform(frame).head(5) == fitted.transform(frame).head(5)


def public_names(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


def result_or_error_name(action):
    try:
        return action()
    except Exception as error:
        return type(error).__name__


def observe(spark, module, model, documents):
    """How one implementation behaves, by the names of the rows of the migration page's table."""

    def vector_of(value, column_type):
        frame = spark.createDataFrame([(value,)], f"words {column_type}")
        return model.transform(frame).first().vector

    defaults = {param.name: value for param, value in module.Word2Vec().extractParamMap().items()}
    transformed = model.transform(documents)
    frames = [model.getVectors(), model.findSynonyms("t1w0", 2), transformed]
    return {
        "names": [
            public_names(feature.Word2Vec) - public_names(module.Word2Vec),
            public_names(feature.Word2VecModel) - public_names(module.Word2VecModel),
        ],
        "extra parameters": sorted(defaults),
        "defaults": {name: defaults[name] for name in SPARK_PARAMETERS},
        "default seed": defaults["seed"],
        "columns": [(frame.dtypes, frame.count()) for frame in frames],
        "metadata": transformed.schema["vector"].metadata,
        "nullable columns": [[field.nullable for field in frame.schema] for frame in frames],
        "empty rows": type(vector_of([], "array<string>")),
        "null rows": result_or_error_name(lambda: vector_of(None, "array<string>").size),
        "other input": result_or_error_name(lambda: vector_of("t1w0", "string").size),
        "errors": [
            result_or_error_name(lambda: model.findSynonymsArray("unknown", 1)),
            result_or_error_name(lambda: model.transform(transformed)),
        ],
    }


def listed_differences():
    """The first cell of each row of the table under the migration page's heading "Differences"."""
    page = (ROOT / "docs/migrating.md").read_text(encoding="utf-8")
    section = page.split("### Differences")[1].split("\n#")[0]
    return {name.lower() for name in re.findall(r"^\| ([^|]+) \|", section, re.MULTILINE)}


def test_every_difference_is_on_the_migration_page(spark, fit, documents):
    theirs = observe(spark, feature, fit(feature), documents)
    ours = observe(spark, ml, fit(ml), documents)
    differences = {name for name in theirs if theirs[name] != ours[name]}
    assert differences == listed_differences() & theirs.keys(), (theirs, ours)


def model_with_window(window):
    stored = stored_in(made_model(["a"], [[1, 2]]))
    counts = replace(stored.record.counts, settings=stored.record.counts.settings | {"window": window})
    return Model(replace(stored, record=replace(stored.record, counts=counts)))


def test_a_wrapped_model_tells_how_it_was_trained():
    assert ml.Word2VecModel(model_with_window(4)).getWindowSize() == 4


def test_a_saved_model_tells_how_it_was_trained(spark, tmp_path):
    ml.Word2VecModel(model_with_window(4)).save(str(tmp_path / "wrapped"))
    assert ml.Word2VecModel.load(str(tmp_path / "wrapped")).getWindowSize() == 4


def test_settings_override_parameters_and_the_model_says_so(documents):
    model = ml.Word2Vec(windowSize=5, settings={"window": 2, "dim": 6}, **COLUMNS).fit(documents)
    assert model.getWindowSize() == 2
    assert model.getVectorSize() == 6
    nearest_word, _ = model.findSynonymsArray("t1w0", 1)[0]
    assert nearest_word.startswith("t1")
