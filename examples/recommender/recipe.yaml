# Ratings to a factorization machine's training set: will this user give this film 4 or more?
#   python sample.py && recordbeam build --recipe recipe.yaml
inputs: ratings.csv
output: out
label: rating
positive: ">=4"
one_hot: [userId, movieId]
drop: timestamp
split: {train: 0.9, test: 0.1}
shuffle: true
for: factorization-machines
