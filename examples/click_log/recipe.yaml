# Click logs in Criteo's layout: no header; a label, 13 counts and 26 categories, often empty.
#   python sample.py && recordbeam build --recipe recipe.yaml
inputs: logs/day_*.tsv.gz
output: out
header: false
label: 0
fill: {"1:14": 0}
clip: {"1:14": "0:"}
log1p: "1:14"
hash: "14:40"
hash_buckets: 262144
split: {train: 0.9, test: 0.1}
stratify: true
max_bad_rows: 0.1%
for: factorization-machines
