# Run it in a folder that has orders.csv:
#   python -m apache_beam.yaml.main --yaml_pipeline_file=pipeline.yaml
pipeline:
  type: chain
  transforms:
    - type: ReadTables
      config:
        inputs: orders.csv
        text: [zip]
    - type: Filter
      config:
        language: python
        keep: total > 0
    - type: WriteToRecordIO
      config:
        path: out
        label: returned
        id: order
        one_hot: [zip]
        standardize: [total]
        shuffle: true

providers:
  - type: python
    config: {}
    transforms:
      ReadTables: recordbeam.transforms.rows.ReadTableRows
      ReadFromRecordIO: recordbeam.transforms.rows.ReadRecordRows
      WriteToRecordIO: recordbeam.transforms.WriteToRecordIO
