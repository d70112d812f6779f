"""The table of every word's nearest words.

candidates.py        the words that may be neighbours, and the exact search among them
list_index.py        a faiss index, which scores only some of the candidates
effort.py            how hard to search that index, which is chosen on a sample
form_skipping.py     leaving out a word's own forms
neighbors_stage.py   all of this on Spark
"""
