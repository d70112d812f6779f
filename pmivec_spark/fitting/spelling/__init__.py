"""Spelling: what a word's other forms say about its vector, applied once the counts have been fitted.

A link joins two words that differ by an affix, as walk and walked do, and the links with one affix share a
rule. `text/lookalikes.py` finds them. `respelling.py` then takes two steps:

1. `turn.py` turns each word towards what its other forms suggest.
2. `veto.py` moves look-alike words apart where they predict more meetings than their count bears out.

Both work on the ends of links, with `link_ends.py`. `spelling_stage.py` respells the core on Spark, and
`block_speller.py` respells rarer words against the finished core.
"""
