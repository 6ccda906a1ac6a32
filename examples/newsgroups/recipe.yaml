# A folder of posts, in the layout of 20 Newsgroups, to word counts and a vocabulary for a topic model.
#   python sample.py && recordbeam build --recipe recipe.yaml && python train.py
inputs: 20news
output: out
encoding: latin-1
no_label: true
words: text
stop_words: stop_words.txt
min_count: 2
max_words: 2000
min_words: 25
for: ntm
