# recordbeam build --recipe recipe.yaml --var home=/srv/clicks --var date=2026-12-24
inputs:
  - "{home}/logs"              # Every day so far. Only new and corrected files are converted.
  - "{home}/logs/date={date}"  # Adds no file, but fails the build while this day has no rows.
output: "{home}/dataset"
versioned: true

id: click
label: bought
one_hot: [country]
hash: [page]
hash_buckets: 4096
log1p: [seconds]
standardize: [seconds]

split: {train: 0.9, validation: 0.1}
max_bad_rows: 1%
