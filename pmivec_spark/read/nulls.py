"""How programs spell a missing value when they export a table as text."""

NULL_SPELLINGS = (
    *("NULL", "null", "\\N", "(null)", "<null>", "[NULL]"),  # databases and their clients
    *("None", "NaN", "nan", "NaT", "<NA>"),  # Python and pandas
    *("NA", "N/A", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!"),  # R and spreadsheets
    "-",  # web servers' logs
    *("undefined", "(not set)"),  # JavaScript and Google Analytics
)
