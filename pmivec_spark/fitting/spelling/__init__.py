"""Spelling: what a word's other forms say about its vector, applied once the counts have been fitted.

A link joins two words that differ by an affix, as walk and walked do, and the links with one affix share a
rule. `text/lookalikes.py` finds the links, `measured_links.py` notes what the counts say of each, and
`rules.py` learns from them all what each affix does to a vector. `respelling.py` then takes two steps:

1. `turn.py` turns each word towards what its other forms suggest.
2. `veto.py` moves a word away from look-alikes with which it predicts more meetings than were counted.

Both steps work out one word from its own ends of links, with `link_ends.py`, so tasks can divide the words in
any way. `spelling_stage.py` respells the core on Spark, and `block_speller.py` respells rarer words against
the finished core.
"""
