# Alerts for any streameval config. Floors, ceilings and limits come from each monitor's `alerts` keys, as gauges.
# Every rule aggregates replicas and windows away, so one cause is one alert. Needs Prometheus 2.42 or later.
groups:
  # One group, because each recorded series must be evaluated before the alerts that read it.
  - name: streameval
    rules:
      # A replica that is catching up reports on the past, and is not judged.
      - record: streameval:current
        expr: time() - streameval_stream_timestamp_seconds < 300

      # A stream that never had a record has been silent at least since the process started.
      # max_silence stops stream time exactly at the limit, so the test is >=, and there is no streameval:current.
      - record: streameval:silent_seconds
        expr: |
          (
            streameval_stream_timestamp_seconds - on (job, instance, monitor) group_right streameval_last_record_timestamp_seconds
            or
            (0 * (streameval_silence_limit_seconds unless streameval_last_record_timestamp_seconds) + time())
              - on (job, instance) group_left process_start_time_seconds
          ) >= streameval_silence_limit_seconds

      - record: streameval:lag_records
        expr: sum by (job, instance) (streameval_kafka_lag_records)

      - record: streameval:lost_records
        expr: sum by (job, topic) (max by (job, topic, partition) (streameval_kafka_lost_records_total))

      # ---- The models

      - alert: StreamevalPrecisionDrop
        expr: |
          max by (monitor, model) (
            streameval_precision_drop > on (job, instance, monitor) group_left streameval_least_drop
            and on (job, instance, monitor) streameval:current
          )
        for: 2m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: Precision is provably below its baseline.
          runbook: docs/runbook.md#streamevalprecisiondrop
          description: |-
            {{ $of := printf "monitor=%q,model=%q" $labels.monitor $labels.model -}}
            Precision of {{ $labels.model }} in {{ $labels.monitor }} has fallen by at least {{ printf "%.3f" $value }}
            {{- with printf "topk(1, streameval_precision_drop{%s} and on (job, instance, monitor) streameval:current)" $of | query }}
            {{- $at := printf "%s,window=%q,instance=%q" $of (first . | label "window") (first . | label "instance") }}
            {{- with printf "streameval_precision{%s,average=~'|micro'}" $at | query }}, to {{ first . | value | printf "%.3f" }} over {{ first . | label "window" }}{{ end }}
            {{- with printf "streameval_positive_rate{%s}" $at | query }}, at a positive rate of {{ first . | value | printf "%.3g" }}{{ end }}
            {{- end }}.

      - alert: StreamevalRecallDrop
        expr: |
          max by (monitor, model) (
            streameval_recall_drop > on (job, instance, monitor) group_left streameval_least_drop
            and on (job, instance, monitor) streameval:current
          )
        for: 2m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: Recall is provably below its baseline.
          runbook: docs/runbook.md#streamevalrecalldrop
          description: |-
            {{ $of := printf "monitor=%q,model=%q" $labels.monitor $labels.model -}}
            Recall of {{ $labels.model }} in {{ $labels.monitor }} has fallen by at least {{ printf "%.3f" $value }}
            {{- with printf "topk(1, streameval_recall_drop{%s} and on (job, instance, monitor) streameval:current)" $of | query }}
            {{- $at := printf "%s,window=%q,instance=%q" $of (first . | label "window") (first . | label "instance") }}
            {{- with printf "streameval_recall{%s,average=~'|micro'}" $at | query }}, to {{ first . | value | printf "%.3f" }} over {{ first . | label "window" }}{{ end }}
            {{- end }}.

      - alert: StreamevalAucDrop
        expr: |
          max by (monitor, model) (
            streameval_roc_auc_drop > on (job, instance, monitor) group_left streameval_least_drop
            and on (job, instance, monitor) streameval:current
          )
        for: 2m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: ROC AUC is provably below its baseline.
          runbook: docs/runbook.md#streamevalaucdrop
          description: |-
            {{ $of := printf "monitor=%q,model=%q" $labels.monitor $labels.model -}}
            ROC AUC of {{ $labels.model }} in {{ $labels.monitor }} has fallen by at least {{ printf "%.3f" $value }}
            {{- with printf "topk(1, streameval_roc_auc_drop{%s} and on (job, instance, monitor) streameval:current)" $of | query }}
            {{- $at := printf "%s,window=%q,instance=%q" $of (first . | label "window") (first . | label "instance") }}
            {{- with printf "streameval_roc_auc{%s,average=~'|micro'}" $at | query }}, to {{ first . | value | printf "%.3f" }} over {{ first . | label "window" }}{{ end }}
            {{- end }}.

      - alert: StreamevalAccuracyDrop
        expr: |
          max by (monitor, model) (
            streameval_accuracy_drop > on (job, instance, monitor) group_left streameval_least_drop
            and on (job, instance, monitor) streameval:current
          )
        for: 2m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: Accuracy is provably below its baseline.
          runbook: docs/runbook.md#streamevalaccuracydrop
          description: |-
            {{ $of := printf "monitor=%q,model=%q" $labels.monitor $labels.model -}}
            Accuracy of {{ $labels.model }} in {{ $labels.monitor }} has fallen by at least {{ printf "%.3f" $value }}
            {{- with printf "topk(1, streameval_accuracy_drop{%s} and on (job, instance, monitor) streameval:current)" $of | query }}
            {{- $at := printf "%s,window=%q,instance=%q" $of (first . | label "window") (first . | label "instance") }}
            {{- with printf "streameval_accuracy{%s}" $at | query }}, to {{ first . | value | printf "%.3f" }} over {{ first . | label "window" }}{{ end }}
            {{- end }}.

      - alert: StreamevalErrorRise
        expr: |
          max by (monitor, model) (
            streameval_mean_absolute_error_rise
              > (streameval_mean_absolute_error * on (job, instance, monitor) group_left streameval_least_drop)
            and on (job, instance, monitor) streameval:current
          )
        for: 2m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: Mean absolute error is provably above its baseline.
          runbook: docs/runbook.md#streamevalerrorrise
          description: |-
            {{ $of := printf "monitor=%q,model=%q" $labels.monitor $labels.model -}}
            Mean absolute error of {{ $labels.model }} in {{ $labels.monitor }} has risen by at least {{ printf "%.4g" $value }}
            {{- with printf "topk(1, streameval_mean_absolute_error_rise{%s} and on (job, instance, monitor) streameval:current)" $of | query }}
            {{- $at := printf "%s,window=%q,instance=%q" $of (first . | label "window") (first . | label "instance") }}
            {{- with printf "streameval_mean_absolute_error{%s}" $at | query }}, to {{ first . | value | printf "%.4g" }} over {{ first . | label "window" }}{{ end }}
            {{- end }}.

      - alert: StreamevalBelowFloor
        expr: |
          min by (monitor, model, metric) (
            streameval_best_case < on (job, instance, monitor, metric) group_left streameval_floor
            and on (job, instance, monitor) streameval:current
          )
        for: 2m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: A metric is provably under its floor.
          runbook: docs/runbook.md#streamevalbelowfloor
          description: |-
            {{ $of := printf "monitor=%q,model=%q" $labels.monitor $labels.model -}}
            {{ $labels.metric }} of {{ $labels.model }} in {{ $labels.monitor }} is at most {{ printf "%.3f" $value }}
            {{- with printf "bottomk(1, streameval_best_case{%s,metric=%q} and on (job, instance, monitor) streameval:current)" $of $labels.metric | query }} over {{ first . | label "window" }}
            {{- $at := printf "%s,window=%q,instance=%q" $of (first . | label "window") (first . | label "instance") }}
            {{- with printf "streameval_positive_rate{%s}" $at | query }}, at a positive rate of {{ first . | value | printf "%.3g" }}{{ end }}
            {{- end }}
            {{- with printf "max(streameval_floor{monitor=%q,metric=%q})" $labels.monitor $labels.metric | query }}; its floor is {{ first . | value }}{{ end }}.

      - alert: StreamevalAboveCeiling
        expr: |
          max by (monitor, model, metric) (
            streameval_best_case > on (job, instance, monitor, metric) group_left streameval_ceiling
            and on (job, instance, monitor) streameval:current
          )
        for: 2m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: An error is provably over its ceiling.
          runbook: docs/runbook.md#streamevalaboveceiling
          description: |-
            {{ $labels.metric }} of {{ $labels.model }} in {{ $labels.monitor }} is at least {{ printf "%.4g" $value }}
            {{- with printf "min(streameval_ceiling{monitor=%q,metric=%q})" $labels.monitor $labels.metric | query }}; its ceiling is {{ first . | value }}{{ end }}.

      - alert: StreamevalPredictionDrift
        expr: |
          max by (monitor, model) (
            streameval_prediction_psi_lower > on (job, instance, monitor) group_left streameval_max_psi
            and on (job, instance, monitor) streameval:current
          )
        for: 5m
        keep_firing_for: 15m
        labels: {severity: warning}
        annotations:
          summary: Predictions have drifted from their baseline.
          runbook: docs/runbook.md#streamevalpredictiondrift
          description: |-
            The predictions of {{ $labels.model }} in {{ $labels.monitor }} have a PSI of at least {{ printf "%.2f" $value }}
            {{- with printf "min(streameval_max_psi{monitor=%q})" $labels.monitor | query }}; the limit is {{ first . | value }}{{ end }}.

      # ---- The streams

      - alert: StreamevalStreamSilent
        expr: max by (job, monitor, stream) (streameval:silent_seconds unless on (job, instance) streameval_kafka_up == 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Predictions or labels have stopped coming.
          runbook: docs/runbook.md#streamevalstreamsilent
          description: '{{ $labels.monitor }} has had no usable {{ $labels.stream }} for at least {{ humanizeDuration $value }}.'

      # No share of matches is asked for, since many models only ever get a few labels.
      - alert: StreamevalIdsNotMatching
        expr: |
          max by (job, monitor) (
            increase(streameval_records_total{stream="labels", outcome="accepted"}[30m]) >= 20
            and on (job, instance, monitor) increase(streameval_records_total{stream="predictions", outcome="accepted"}[30m]) >= 20
            and on (job, instance, monitor) increase(streameval_label_delay_seconds_count[30m]) == 0
            and on (job, instance, monitor) streameval:current
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Both streams flow, but no label meets a prediction.
          runbook: docs/runbook.md#streamevalidsnotmatching
          description: 'None of about {{ printf "%.0f" $value }} labels that {{ $labels.monitor }} read in 30m met a prediction.'

      # `for` outlasts the range, so neither one burst nor the bad records of a backlog can fire it.
      - alert: StreamevalRecordsRejected
        expr: |
          max by (job, monitor, stream) (
            sum by (job, instance, monitor, stream) (increase(streameval_records_total{outcome="rejected"}[10m]) >= 3)
              / sum by (job, instance, monitor, stream) (increase(streameval_records_total{outcome!="skipped"}[10m]))
              > 0.01
            and on (job, instance, monitor) streameval:current
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of a stream's records are rejected.
          runbook: docs/runbook.md#streamevalrecordsrejected
          description: |-
            {{ $labels.monitor }} rejects {{ humanizePercentage $value }} of its {{ $labels.stream }}
            {{- with printf "topk(1, increase(streameval_rejections_total{monitor=%q,stream=%q}[10m]))" $labels.monitor $labels.stream | query }}, mostly as {{ first . | label "reason" }}{{ end }}.

      - alert: StreamevalLimitReached
        expr: |
          max by (job, monitor, limit) (
            increase(streameval_overflow_total[1h]) > 0
            and on (job, instance, monitor) streameval:current
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Models, classes or slice values are being counted as __other__.
          runbook: docs/runbook.md#streamevallimitreached
          description: '{{ $labels.monitor }} went past {{ $labels.limit }} about {{ printf "%.0f" $value }} times in 1h.'

      # ---- The daemon

      - alert: StreamevalMonitorDown
        expr: count by (job, monitor) (streameval_monitor_up == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A fault has stopped one monitor, so its models are not watched.
          runbook: docs/runbook.md#streamevalmonitordown
          description: '{{ $labels.monitor }} has stopped on {{ $value }} replica(s). The log and the status page give the cause.'

      # The highest recent lag is set against the lowest earlier one, so that a lag which only wobbles is not shrinking.
      # `for` outlasts the 7m in which the jump of a restart looks like growth.
      - alert: StreamevalFallingBehind
        expr: |
          max by (job, monitor) (
            time() - streameval_stream_timestamp_seconds >= 300
            and on (job, instance) max_over_time(streameval:lag_records[2m]) >= min_over_time(streameval:lag_records[2m] offset 5m)
            unless on (job, instance, monitor) streameval:silent_seconds
            unless on (job, instance) streameval_kafka_up == 0
          )
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: A monitor is behind its topics and is not catching up.
          runbook: docs/runbook.md#streamevalfallingbehind
          description: |-
            {{ $labels.monitor }} is {{ humanizeDuration $value }} behind, so its models are not judged
            {{- with printf "max(streameval:lag_records{job=%q})" $labels.job | query }}; {{ first . | value | printf "%.0f" }} records are unread{{ end }}.

      # Records are mostly lost while the daemon is down, and increase() cannot see across a gap or a new instance.
      - alert: StreamevalRecordsLost
        expr: |
          streameval:lost_records - (last_over_time(streameval:lost_records[7d] offset 1h) or 0 * streameval:lost_records) > 0
          or sum by (job, topic) (max by (job, topic, partition) (increase(streameval_kafka_lost_records_total[1h]))) > 0
        labels: {severity: warning}
        annotations:
          summary: Kafka deleted records before they were read.
          runbook: docs/runbook.md#streamevalrecordslost
          description: 'About {{ printf "%.0f" $value }} records of {{ $labels.topic }} were deleted before they were read.'

      - alert: StreamevalTopicMissing
        expr: max by (job, topic) (streameval_kafka_topic_missing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A configured topic does not exist.
          runbook: docs/runbook.md#streamevaltopicmissing
          description: 'The topic {{ $labels.topic }} has been missing for at least 5m.'

      # While state loads, kafka_up is 0 and there is no checkpoint gauge yet.
      - alert: StreamevalKafkaDown
        expr: count by (job) (streameval_kafka_up == 0 and streameval_checkpoint_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: streameval cannot reach Kafka.
          runbook: docs/runbook.md#streamevalkafkadown
          description: 'Kafka has not answered {{ $value }} replica(s) of {{ $labels.job }} for at least 5m.'

      - alert: StreamevalCheckpointStale
        expr: |
          max by (job) (
            time() - streameval_checkpoint_timestamp_seconds
              > on (job, instance) 3 * max by (job, instance) (streameval_checkpoint_interval_seconds) + 120
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: State is no longer being saved.
          runbook: docs/runbook.md#streamevalcheckpointstale
          description: 'The last checkpoint of {{ $labels.job }} is {{ humanizeDuration $value }} old.'

      # Either nothing is scraped at all, or one of several deployments has no replica that answers.
      - alert: StreamevalAbsent
        expr: |
          absent(streameval_build_info)
          or (
            group by (job) (up == 0 and on (job) last_over_time(streameval_build_info[1d]))
            unless on (job) streameval_build_info
            and on () streameval_build_info
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: streameval is not being scraped, so no model is watched.
          runbook: docs/runbook.md#streamevalabsent
          description: 'No replica of {{ or $labels.job "streameval" }} has been scraped for at least 5m.'
