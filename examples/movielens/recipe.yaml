# MovieLens 1M as it is published, to a factorization machine's training set: each rating with its
# film's genres and age, and the last months held out.
#   python sample.py && recordbeam build --recipe recipe.yaml && python train.py
inputs: ml-1m/ratings.dat
output: out
columns: [user, film, rating, seconds]
lookup:
  film: {file: ml-1m/movies.dat, columns: [film, title, genres], encoding: latin-1}
derive:
  rated: to_timestamp(seconds)
  age: year(rated) - regexp_extract(title, '\((\d{4})\)$', 1)::INTEGER
  part: CASE WHEN rated < '2002-07-01' THEN 'train' ELSE 'test' END
channel_by: part
label: rating
positive: ">=4"
features: [user, film, genres, age]
one_hot: [user, film]
multi_hot: genres
min_max: age
for: factorization-machines
