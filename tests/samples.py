"""Text and files as people really have them, each with the words that it holds."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

# Each text is followed by the words that the unicode tokenizer makes of it.
WORDS = [
    ("İzmir izmir IZMIR", "izmir izmir izmir"),
    ("Straße STRASSE ΟΔΟΣ οδος", "straße strasse οδος οδος"),
    ("من می\u200cروم", "من می\u200cروم"),
    ("ශ්\u200dරී ලංකා", "ශ්\u200dරී ලංකා"),
    ("हिन्दी भाषा", "हिन्दी भाषा"),
    ("co\u00adoperate to\u2060gether \u200fright", "cooperate together right"),
    ("good ❤\ufe0f day❤\ufe0f 👩\u200d💻 1\ufe0f\u20e3", "good day 1"),
    ("ＧＰＵ ﬁle gpu file", "gpu file gpu file"),
    ("won't won’t 'quoted' c++ C#, new_york 3.14.", "won't won't quoted c++ c# new_york 3.14"),
    ("1,000 a,b e.g. well-known __init__ #tag a+b", "1,000 a b e.g well known init tag a b"),
    ("zero\u200bwidth no\u00a0break", "zero width no break"),
]
CLAUSES = {
    "Japanese": "私は毎日図書館で本を読みます。今日はとても天気がいいですね。",
    "Chinese": "我们今天下午在火车站等了很久。北京是中华人民共和国的首都。",
    "Thai": "วันนี้อากาศดีมากเราไปเที่ยวทะเลกันเถอะ ฉันชอบกินข้าวผัดกับไข่ดาวมาก",
}
ROWS = ["café au lait", "green tea and lemon", "tea or café"]
TEXT = "".join(f"{row}\n" for row in ROWS).encode()
JSON = "".join(json.dumps({"id": n, "text": row}) + "\n" for n, row in enumerate(ROWS)).encode()
CSV = b"id,text\n" + b"".join(b"1," + line for line in TEXT.splitlines(True))
LATIN = TEXT + "déjà vu\n".encode("latin-1")


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def hadoop_snappy(data):
    """Hadoop frames a block with its size before and after packing."""
    block = pa.compress(data, "snappy", asbytes=True)
    return len(data).to_bytes(4, "big") + len(block).to_bytes(4, "big") + block


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def tarred(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def parquet(**columns):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream)
    return stream.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


_HALVES = {"./in/a.txt": TEXT.splitlines(True)[0], "in/b.jsonl": b"".join(JSON.splitlines(True)[1:])}
_NESTED = [{"doc": {"body": row, "year": 1}} for row in ROWS]
# These files are grouped by the settings that they need. Each holds `ROWS`.
READ = [
    ({}, {
        "a.xz": lzma.compress(TEXT),
        "a.txt.zst": zstd(TEXT[:4]) + zstd(TEXT[4:]),
        "a.jsonl.zst": zstd(JSON),
        "a.csv.xz": lzma.compress(CSV),
        "a.zip": zipped(_HALVES | {"__MACOSX/._a.txt": b"\0\5"}),
        "b.zip": zipped({"a.parquet": parquet(text=ROWS)}),
        "a.tar.gz": gzip.compress(tarred(_HALVES)),
        "a.tar.zst": zstd(tarred({"a.txt.bz2": bz2.compress(TEXT)})),
        "a.tar": tarred({"a.csv": CSV}),
        "nan.jsonl": json_lines({"x": float("nan"), "y": [-float("inf")], "text": row} for row in ROWS),
    }),
    ({"encoding": "cp1252"}, {
        "a.txt": TEXT.decode().encode("cp1252"),
        "a.csv.gz": gzip.compress(CSV.decode().encode("cp1252")),
    }),
    ({"skip_bad_rows": True}, {
        "a.txt": LATIN,
        "a.jsonl": JSON + b'{"text": "cut',
        "a.csv": CSV + b"1,too,many\n",
    }),
    ({"input_format": "jsonl"}, {"wiki_00": JSON}),
    ({"input_format": "parquet"}, {"000000_0": parquet(text=ROWS)}),
    ({"column": "doc.body"}, {
        "a.jsonl": json_lines(_NESTED),
        "a.parquet": parquet(doc=[row["doc"] for row in _NESTED]),
    }),
]  # fmt: skip
ONLY_ON_SPARK = {"a.json.snappy": hadoop_snappy(JSON)}
# Each is a file's name, its content, and the message that refuses it.
REFUSED = [
    ("a.txt", LATIN, r"Line 4 of .*a\.txt has bytes that are not UTF-8: 'd\?j\? vu'.*--encoding.*--skip-bad-rows"),
    ("wiki_00", JSON, "wiki_00 looks like JSON Lines. Add --input-format jsonl"),
    ("000000_0", parquet(text=ROWS), "000000_0 is Parquet. Add --input-format parquet"),
    ("zh.txt", CLAUSES["Chinese"].encode(), "looks like Chinese text.*--tokenizer chinese"),
    ("ja.txt", CLAUSES["Japanese"].encode(), "looks like Japanese text.*Segment it first"),
    ("th.txt", CLAUSES["Thai"].encode(), "looks like Thai.*Segment it first"),
]  # fmt: skip
FOOTER = "Sent from my phone, please excuse any slips"
UNTIDY = "".join(f'<doc id="{n}" url="x">\nrow {n} of the text\n{FOOTER}\n' for n in range(30)).encode()

# Each of these is in cp1252, and has `ROWS`, a row of spam to filter out, and one bad row.
_WITH_SPAM = [*ROWS, "spam spam"]
_JSON_WITH_SPAM = [json.dumps({"n": n, "text": row}, ensure_ascii=False) for n, row in enumerate(_WITH_SPAM)]
_CSV_WITH_SPAM = ["n,text", *(f"{n},{row}" for n, row in enumerate(_WITH_SPAM))]
UNTIDY_FILES = {
    "txt": "\r\n".join(_WITH_SPAM).encode("cp1252") + b"\r\nno such byte: \x81",
    "jsonl": "\n".join([*_JSON_WITH_SPAM, '{"text": "cut']).encode("cp1252"),
    "csv": "\n".join([*_CSV_WITH_SPAM, "9,too,many"]).encode("cp1252"),
}
PACKINGS = ("plain", "xz", "zst", "zip", "tar.gz")
# Its columns are missing here and there, and have values of several types.
MIXED_JSON = b"""
{"text": "a b", "n": 1, "score": 1, "ok": true, "day": "2026-01-01", "big": 1, "mixed": 1, "doc": {"year": 2020}, "tags": []}
{"text": "b c", "n": 2, "score": 2.5, "ok": false, "day": "2026-01-02", "big": 18446744073709551615, "mixed": {"b":[1,2.5],"a":null}, "doc": {"lang": "en"}, "tags": [{"k": 1}, null]}

{"never": null, "empty": {}, "mixed": "x", "tags": [{"k": 0.5}]}
"""


def packed(name, content, packing):
    """One file in one of the `PACKINGS`, as a dictionary for `written`."""
    if packing == "plain":
        return {name: content}
    packers = {
        "xz": lzma.compress,
        "zst": zstd,
        "zip": lambda data: zipped({name: data}),
        "tar.gz": lambda data: gzip.compress(tarred({name: data})),
    }
    return {f"{name}.{packing}": packers[packing](content)}


def written(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def flags(settings):
    """The settings as the command line spells them."""
    arguments = []
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        arguments.append(flag if value is True else f"{flag}={value}")
    return arguments
