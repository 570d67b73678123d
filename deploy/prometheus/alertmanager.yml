# Groups and inhibits streameval's alerts so that one cause is one notification.
# The receivers send nothing until you give them a pagerduty_configs, slack_configs, webhook_configs or the like.
receivers:
  - name: page
  - name: ticket

route:
  receiver: ticket
  group_by: [monitor, model]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: [severity = critical]
      receiver: page
    # A slow daemon is slow for all of its monitors.
    - matchers: [alertname = StreamevalFallingBehind]
      group_by: [alertname, job]

inhibit_rules:
  # A broken model fails several checks. Only the first of these that fires is sent:
  # precision, recall, AUC, accuracy or error, a worse challenger, a floor or ceiling, drift.
  - source_matchers: [alertname = StreamevalPrecisionDrop]
    target_matchers: ['alertname =~ "Streameval(Recall|Auc|Accuracy)Drop"']
    equal: [monitor, model]
  - source_matchers: [alertname = StreamevalRecallDrop]
    target_matchers: ['alertname =~ "Streameval(Auc|Accuracy)Drop"']
    equal: [monitor, model]
  - source_matchers: [alertname = StreamevalAucDrop]
    target_matchers: [alertname = StreamevalAccuracyDrop]
    equal: [monitor, model]
  - source_matchers: ['alertname =~ "Streameval((Precision|Recall|Auc|Accuracy|Quality)Drop|ErrorRise)"']
    target_matchers: [alertname = StreamevalChallengerWorse]
    equal: [monitor, model]
  - source_matchers: ['alertname =~ "Streameval((Precision|Recall|Auc|Accuracy|Quality)Drop|ErrorRise|ChallengerWorse)"']
    target_matchers: ['alertname =~ "Streameval(BelowFloor|AboveCeiling|PredictionDrift)"']
    equal: [monitor, model]
  - source_matchers: ['alertname =~ "Streameval(BelowFloor|AboveCeiling)"']
    target_matchers: [alertname = StreamevalPredictionDrift]
    equal: [monitor, model]

  # A drop of the whole model shows in its classes and its calibration too.
  - source_matchers: ['alertname =~ "Streameval((Precision|Recall|Auc|Accuracy|Quality)Drop|ErrorRise)"']
    target_matchers: ['alertname =~ "Streameval(ClassDrop|Miscalibrated)"']
    equal: [monitor, model]
  - source_matchers: [alertname = StreamevalBelowFloor]
    target_matchers: [alertname = StreamevalClassDrop]
    equal: [monitor, model, class]

  # Labels stop when there are no predictions to label.
  - source_matchers: [alertname = StreamevalStreamSilent, stream = predictions]
    target_matchers: [alertname = StreamevalStreamSilent, stream = labels]
    equal: [job, monitor]
  # A stream whose records are all rejected has no usable ones.
  - source_matchers: [alertname = StreamevalRecordsRejected]
    target_matchers: [alertname = StreamevalStreamSilent]
    equal: [job, monitor, stream]
  - source_matchers: [alertname = StreamevalTopicMissing]
    target_matchers: ['alertname =~ "Streameval(StreamSilent|FallingBehind)"']
    equal: [job, monitor]
  - source_matchers: ['alertname =~ "Streameval(KafkaDown|CheckpointStale)"']
    target_matchers: ['alertname =~ "Streameval(StreamSilent|FallingBehind)"']
    equal: [job]
