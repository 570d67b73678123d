# The monitors of `streameval demo`.
kafka:
  bootstrap_servers: kafka:9092
listen: 0.0.0.0:10473

monitors:
  - name: fraud
    windows: [1m, 5m, 30m]
    label_wait: 10m
    examples: 20
    task: binary
    slices: [country]
    features: [inputs.*]
    beta: [2]
    top_n: [100]
    costs: {false_positive: 25, false_negative: amount}
    fairness: [country]
    alerts:
      floors: {recall: 0.4}
    predictions: {topic: demo.fraud.predictions, fields: {amount: usd}}
    labels: {topic: demo.fraud.labels}

  - name: tickets
    windows: [1m, 5m, 30m]
    label_wait: 10m
    examples: 20
    task: multiclass
    slices: [channel]
    top_k: [2]
    predictions: {topic: demo.tickets.predictions}
    labels: {topic: demo.tickets.labels}

  - name: photos
    windows: [1m, 5m, 30m]
    label_wait: 10m
    examples: 20
    task: multilabel
    slices: [source]
    predictions: {topic: demo.photos.predictions}
    labels: {topic: demo.photos.labels}

  - name: deliveries
    windows: [1m, 5m, 30m]
    label_wait: 10m
    examples: 20
    task: regression
    slices: [city]
    alerts:
      ceilings: {mean_absolute_error: 5}
    predictions: {topic: demo.deliveries.predictions}
    labels: {topic: demo.deliveries.labels}

  - name: shelves
    windows: [1m, 5m, 30m]
    label_wait: 10m
    examples: 20
    task: detection
    box_format: xywh
    slices: [camera]
    alerts:
      floors: {mean_average_precision: 0.3}
    predictions: {topic: demo.shelves.predictions}
    labels: {topic: demo.shelves.labels}

  - name: search
    windows: [1m, 5m, 30m]
    label_wait: 10m
    examples: 20
    task: ranking
    slices: [locale]
    k: [10, 3]
    predictions: {topic: demo.search.predictions}
    labels: {topic: demo.search.labels}

  - name: answers
    windows: [1m, 5m, 30m]
    label_wait: 10m
    examples: 20
    task: rating
    slices: [topic]
    scale: [1, 5]
    predictions: {topic: demo.answers.predictions}
    labels: {topic: demo.answers.labels}
