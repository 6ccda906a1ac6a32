# Will a customer who is called take the offer? Two flags are computed from the raw columns.
#   python sample.py && recordbeam build --recipe recipe.yaml && python train.py
inputs: bank.csv
output: out
derive:
  no_previous_contact: pdays = 999
  not_working: job IN ('student', 'retired', 'unemployed')
label: y
positive: "yes"
drop: [duration, emp.var.rate]  # Neither is known before the call.
one_hot: [job, marital, contact]
sparse: false
split: {train: 0.7, validation: 0.2, test: 0.1}
for: xgboost
