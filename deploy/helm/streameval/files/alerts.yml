# Alerts for any streameval config. The daemon judges the models and the streams, and these rules forward its findings.
# Every rule aggregates replicas away, so one cause is one alert. Needs Prometheus 2.42 or later.
groups:
  # One group, because each recorded series must be evaluated before the alerts that read it.
  - name: streameval
    rules:
      # A replica that is catching up reports on the past, so its findings page only if they are still open at the end.
      - record: streameval:current
        expr: time() - streameval_stream_timestamp_seconds < 300

      # The value is the best estimate of when the fault began.
      - record: streameval:open
        expr: streameval_finding_onset_timestamp_seconds and on (job, instance, monitor) streameval:current

      # max_silence stops stream time at the moment that its finding opens, so such a replica is not current.
      - record: streameval:silent
        expr: |
          streameval:open{metric=~".+_silence"}
          or streameval_finding_onset_timestamp_seconds and (
            streameval_finding_start_timestamp_seconds{metric=~".+_silence"}
              >= on (job, instance, monitor) group_left streameval_stream_timestamp_seconds
          )

      # Some metrics may have both a floor and a ceiling, so the figures tell which was passed.
      - record: streameval:over_ceiling
        expr: |
          streameval:open{kind="past_limit"}
          and last_over_time(streameval_finding_now[10m]) > last_over_time(streameval_finding_before[10m])

      - record: streameval:lag_records
        expr: sum by (job, instance) (streameval_kafka_lag_records)

      - record: streameval:lost_records
        expr: sum by (job, topic) (max by (job, topic, partition) (streameval_kafka_lost_records_total))

      # What each replica has to say of each monitor: its findings, and its troubles under kinds of their own.
      # For `behind`, the highest recent lag is set against the lowest earlier one, so that a wobble is not shrinking.
      - record: streameval:raised
        expr: |
          streameval:open{metric!~".+_silence"}
          or (streameval:silent unless on (job, instance) streameval_kafka_up == 0)
          or label_replace(streameval_monitor_up == 0, "kind", "down", "", "")
          or label_replace(streameval_monitor_topic_missing == 1, "kind", "topic", "", "")
          or label_replace(
            increase(streameval_overflow_total[1h]) > 0 and on (job, instance, monitor) streameval:current,
            "kind", "limit", "", ""
          )
          or label_replace(
            time() - streameval_stream_timestamp_seconds >= 300
            and on (job, instance) max_over_time(streameval:lag_records[2m]) >= min_over_time(streameval:lag_records[2m] offset 5m)
            unless on (job, instance, monitor) streameval:silent
            unless on (job, instance) streameval_kafka_up == 0,
            "kind", "behind", "", ""
          )

      # The same with the replicas taken together. The names of a monitor's alerts.labels are not known here, so such a
      # monitor keeps every label of one replica except `instance` and `pod`. Add any other that tells your replicas apart.
      - record: streameval:cause
        expr: |
          min by (job, monitor, kind, model, metric, slice_by, slice, feature, class, segment, limit, topic) (
            streameval:raised unless on (job, monitor) streameval_alert_labels
          )
          or min without (instance, pod, severity) (
            bottomk by (job, monitor, kind, model, metric, slice_by, slice, feature, class, segment, limit, topic) (
              1, streameval:raised and on (job, monitor) streameval_alert_labels
            )
          )

      # A scrape that fails while this group is being evaluated makes its series stale after an alert has read them.
      # So a description reads only what is recorded above, or a range, which passes over staleness.

      # ---- The models

      - alert: StreamevalPrecisionDrop
        expr: min without (job, kind, metric) (streameval:cause{kind="drop", metric=~"precision|false_positive_rate"})
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: More of what the model flags is wrong.
          runbook: docs/runbook.md#streamevalprecisiondrop
          description: &drop |-
            {{ $of := printf "kind='drop',monitor=%q,model=%q,slice_by=%q,slice=%q,class=%q" $labels.monitor $labels.model $labels.slice_by $labels.slice $labels.class -}}
            {{ $latest := "" -}}
            {{ if $labels.metric }}{{ $of = printf "%s,metric=%q" $of $labels.metric }}{{ end -}}
            {{ range printf "topk(1, last_over_time(streameval_finding_now{%s}[10m]) and streameval:open)" $of | query -}}
            {{ $own := printf "{%s,metric=%q,job=%q,instance=%q}[10m]" $of .Labels.metric .Labels.job .Labels.instance -}}
            {{ $before := printf "last_over_time(streameval_finding_before%s)" $own | query -}}
            {{ $latest = printf "last_over_time(streameval_finding_latest%s)" $own | query -}}
            {{ .Labels.metric }} of {{ with $labels.class }}the class {{ . }} of {{ end }}{{ $labels.model }} in {{ $labels.monitor }} has gone{{ with $before }} from {{ first . | value | printf "%.3g" }}{{ end }} to {{ printf "%.3g" .Value }}
            {{- else }}{{ $labels.model }} in {{ $labels.monitor }} has a finding{{ end }}, since {{ humanizeTimestamp $value }}.
            {{- with $latest }} The latest figure is {{ first . | value | printf "%.3g" }}.{{ end }}

      - alert: StreamevalRecallDrop
        expr: min without (job, kind, metric) (streameval:cause{kind="drop", metric="recall"})
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: The model misses more positives.
          runbook: docs/runbook.md#streamevalrecalldrop
          description: *drop

      - alert: StreamevalAucDrop
        expr: min without (job, kind, metric) (streameval:cause{kind="drop", metric="roc_auc"})
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: The model's scores rank worse.
          runbook: docs/runbook.md#streamevalaucdrop
          description: *drop

      - alert: StreamevalAccuracyDrop
        expr: min without (job, kind, metric) (streameval:cause{kind="drop", metric=~"accuracy|f1"})
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: More predictions are wrong.
          runbook: docs/runbook.md#streamevalaccuracydrop
          description: *drop

      - alert: StreamevalErrorRise
        expr: min without (job, kind, metric) (streameval:cause{kind="drop", metric="mean_absolute_error"})
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: The model's error has risen.
          runbook: docs/runbook.md#streamevalerrorrise
          description: *drop

      # Whatever the alerts above do not name, such as NDCG or a mean rating.
      - alert: StreamevalQualityDrop
        expr: |
          min without (job, kind) (
            streameval:cause{kind="drop", metric!~"precision|false_positive_rate|recall|roc_auc|accuracy|f1|mean_absolute_error"}
          )
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: The model's lists or answers have got worse.
          runbook: docs/runbook.md#streamevalqualitydrop
          description: *drop

      - alert: StreamevalChallengerWorse
        expr: min without (job, kind, metric) (streameval:cause{kind="challenger_worse"})
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: A model is provably worse than the champion.
          runbook: docs/runbook.md#streamevalchallengerworse
          description: |-
            {{ $of := printf "kind='challenger_worse',monitor=%q,model=%q,slice_by=%q,slice=%q,class=%q" $labels.monitor $labels.model $labels.slice_by $labels.slice $labels.class -}}
            {{ $latest := "" -}}
            {{ if $labels.metric }}{{ $of = printf "%s,metric=%q" $of $labels.metric }}{{ end -}}
            {{ range printf "topk(1, last_over_time(streameval_finding_now{%s}[10m]) and streameval:open)" $of | query -}}
            {{ $own := printf "{%s,metric=%q,job=%q,instance=%q}[10m]" $of .Labels.metric .Labels.job .Labels.instance -}}
            {{ $before := printf "last_over_time(streameval_finding_before%s)" $own | query -}}
            {{ $latest = printf "last_over_time(streameval_finding_latest%s)" $own | query -}}
            {{ .Labels.metric }} of {{ with $labels.class }}the class {{ . }} of {{ end }}{{ $labels.model }} in {{ $labels.monitor }} is {{ printf "%.3g" .Value }}{{ with $before }}, where the champion has {{ first . | value | printf "%.3g" }}{{ end }}
            {{- else }}{{ $labels.model }} in {{ $labels.monitor }} has a finding{{ end }}, since {{ humanizeTimestamp $value }}.
            {{- with $latest }} The latest figure is {{ first . | value | printf "%.3g" }}.{{ end }}

      - alert: StreamevalBelowFloor
        expr: |
          min without (job, kind) (
            streameval:cause{kind="past_limit"} unless on (job, monitor, model, metric, class) streameval:over_ceiling
          )
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: A metric is provably under its floor.
          runbook: docs/runbook.md#streamevalbelowfloor
          description: &limit |-
            {{ $of := printf "kind='past_limit',monitor=%q,model=%q,slice_by=%q,slice=%q,class=%q" $labels.monitor $labels.model $labels.slice_by $labels.slice $labels.class -}}
            {{ $latest := "" -}}
            {{ if $labels.metric }}{{ $of = printf "%s,metric=%q" $of $labels.metric }}{{ end -}}
            {{ range printf "topk(1, last_over_time(streameval_finding_now{%s}[10m]) and streameval:open)" $of | query -}}
            {{ $own := printf "{%s,metric=%q,job=%q,instance=%q}[10m]" $of .Labels.metric .Labels.job .Labels.instance -}}
            {{ $before := printf "last_over_time(streameval_finding_before%s)" $own | query -}}
            {{ $latest = printf "last_over_time(streameval_finding_latest%s)" $own | query -}}
            {{ .Labels.metric }} of {{ with $labels.class }}the class {{ . }} of {{ end }}{{ $labels.model }} in {{ $labels.monitor }} is {{ printf "%.3g" .Value }}, past its limit{{ with $before }} of {{ first . | value | printf "%.3g" }}{{ end }}
            {{- else }}{{ $labels.model }} in {{ $labels.monitor }} has a finding{{ end }}, since {{ humanizeTimestamp $value }}.
            {{- with $latest }} The latest figure is {{ first . | value | printf "%.3g" }}.{{ end }}

      - alert: StreamevalAboveCeiling
        expr: |
          min without (job, kind) (
            streameval:cause{kind="past_limit"} and on (job, monitor, model, metric, class) streameval:over_ceiling
          )
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: A metric is provably over its ceiling.
          runbook: docs/runbook.md#streamevalaboveceiling
          description: *limit

      - alert: StreamevalSliceDrop
        expr: min without (job, kind, metric) (streameval:cause{kind="slice_drop"})
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: One slice or segment has fallen, or a slice is past a limit.
          runbook: docs/runbook.md#streamevalslicedrop
          description: |-
            {{ $of := printf "kind='slice_drop',monitor=%q,model=%q,slice_by=%q,slice=%q,class=%q,segment=%q" $labels.monitor $labels.model $labels.slice_by $labels.slice $labels.class $labels.segment -}}
            {{ $latest := "" -}}
            {{ if $labels.metric }}{{ $of = printf "%s,metric=%q" $of $labels.metric }}{{ end -}}
            {{ range printf "topk(1, last_over_time(streameval_finding_now{%s}[10m]) and streameval:open)" $of | query -}}
            {{ $own := printf "{%s,metric=%q,job=%q,instance=%q}[10m]" $of .Labels.metric .Labels.job .Labels.instance -}}
            {{ $before := printf "last_over_time(streameval_finding_before%s)" $own | query -}}
            {{ $latest = printf "last_over_time(streameval_finding_latest%s)" $own | query -}}
            {{ .Labels.metric }} of {{ with $labels.class }}the class {{ . }} of {{ end }}{{ $labels.model }} in {{ $labels.monitor }} is {{ printf "%.3g" .Value }} for {{ with $labels.segment }}{{ . }}{{ else }}{{ $labels.slice_by }} {{ $labels.slice }}{{ end }}{{ with $before }}, against {{ first . | value | printf "%.3g" }}{{ end }}
            {{- else }}{{ $labels.model }} in {{ $labels.monitor }} has a finding{{ end }}, since {{ humanizeTimestamp $value }}.
            {{- with $latest }} The latest figure is {{ first . | value | printf "%.3g" }}.{{ end }}

      - alert: StreamevalClassDrop
        expr: min without (job, kind, metric) (streameval:cause{kind="class_drop"})
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: One class's precision, recall or average precision has fallen.
          runbook: docs/runbook.md#streamevalclassdrop
          description: |-
            {{ $of := printf "kind='class_drop',monitor=%q,model=%q,slice_by=%q,slice=%q,class=%q" $labels.monitor $labels.model $labels.slice_by $labels.slice $labels.class -}}
            {{ $latest := "" -}}
            {{ if $labels.metric }}{{ $of = printf "%s,metric=%q" $of $labels.metric }}{{ end -}}
            {{ range printf "topk(1, last_over_time(streameval_finding_now{%s}[10m]) and streameval:open)" $of | query -}}
            {{ $own := printf "{%s,metric=%q,job=%q,instance=%q}[10m]" $of .Labels.metric .Labels.job .Labels.instance -}}
            {{ $before := printf "last_over_time(streameval_finding_before%s)" $own | query -}}
            {{ $latest = printf "last_over_time(streameval_finding_latest%s)" $own | query -}}
            {{ .Labels.metric }} of {{ with $labels.class }}the class {{ . }} of {{ end }}{{ $labels.model }} in {{ $labels.monitor }} has gone{{ with $before }} from {{ first . | value | printf "%.3g" }}{{ end }} to {{ printf "%.3g" .Value }}
            {{- else }}{{ $labels.model }} in {{ $labels.monitor }} has a finding{{ end }}, since {{ humanizeTimestamp $value }}.
            {{- with $latest }} The latest figure is {{ first . | value | printf "%.3g" }}.{{ end }}

      - alert: StreamevalMiscalibrated
        expr: min without (job, kind, metric) (streameval:cause{kind="miscalibrated"})
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: Probabilities, or the mean error, have moved away from the truth.
          runbook: docs/runbook.md#streamevalmiscalibrated
          description: |-
            {{ $of := printf "kind='miscalibrated',monitor=%q,model=%q,slice_by=%q,slice=%q,class=%q" $labels.monitor $labels.model $labels.slice_by $labels.slice $labels.class -}}
            {{ $latest := "" -}}
            {{ if $labels.metric }}{{ $of = printf "%s,metric=%q" $of $labels.metric }}{{ end -}}
            {{ range printf "topk(1, last_over_time(streameval_finding_now{%s}[10m]) and streameval:open)" $of | query -}}
            {{ $own := printf "{%s,metric=%q,job=%q,instance=%q}[10m]" $of .Labels.metric .Labels.job .Labels.instance -}}
            {{ $before := printf "last_over_time(streameval_finding_before%s)" $own | query -}}
            {{ $latest = printf "last_over_time(streameval_finding_latest%s)" $own | query -}}
            {{ .Labels.metric }} of {{ with $labels.class }}the class {{ . }} of {{ end }}{{ $labels.model }} in {{ $labels.monitor }} has gone{{ with $before }} from {{ first . | value | printf "%.3g" }}{{ end }} to {{ printf "%.3g" .Value }}
            {{- else }}{{ $labels.model }} in {{ $labels.monitor }} has a finding{{ end }}, since {{ humanizeTimestamp $value }}.
            {{- with $latest }} The latest figure is {{ first . | value | printf "%.3g" }}.{{ end }}

      - alert: StreamevalPredictionDrift
        expr: min without (job, kind, metric) (streameval:cause{kind="prediction_drift"})
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: The predictions have changed.
          runbook: docs/runbook.md#streamevalpredictiondrift
          description: |-
            The predictions of {{ $labels.model }} in {{ $labels.monitor }} have changed
            {{- if $labels.slice_by }} for {{ $labels.slice_by }} {{ $labels.slice }}{{ end }}, since {{ humanizeTimestamp $value }}.

      - alert: StreamevalFeatureBroken
        expr: min without (job, kind) (streameval:cause{kind="feature_broken"})
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: An input of the model has broken.
          runbook: docs/runbook.md#streamevalfeaturebroken
          description: >-
            The feature {{ $labels.feature }} of {{ $labels.model }} in {{ $labels.monitor }}
            {{ if eq $labels.metric "shifted" }}has shifted from its usual mean{{ else }}is {{ reReplaceAll "_" " " $labels.metric }}{{ end }},
            since {{ humanizeTimestamp $value }}.

      # ---- The streams

      - alert: StreamevalStreamSilent
        expr: |
          min without (kind, model, metric, slice_by, slice) (
            label_replace(
              label_replace(streameval:cause{metric=~".+_silence"}, "stream", "$1", "metric", "(.+)_silence"),
              "source", "$1", "slice", "(.+)"
            )
          )
        labels: {severity: warning}
        annotations:
          summary: Predictions or labels have stopped coming.
          runbook: docs/runbook.md#streamevalstreamsilent
          description: '{{ $labels.monitor }} has been without usable {{ $labels.stream }}{{ with $labels.source }} from {{ . }}{{ end }} for too long, since {{ humanizeTimestamp $value }}.'

      - alert: StreamevalIdsNotMatching
        expr: min without (kind, model, metric, slice_by, slice) (streameval:cause{kind="stream", metric=~"unmatched|ids"})
        labels: {severity: warning}
        annotations:
          summary: Both streams flow, but labels meet no predictions.
          runbook: docs/runbook.md#streamevalidsnotmatching
          description: 'Labels of {{ $labels.monitor }} meet no predictions, since {{ humanizeTimestamp $value }}.'

      - alert: StreamevalRecordsRejected
        expr: |
          min without (kind, model, metric, slice_by, slice) (
            label_replace(streameval:cause{kind="stream", metric=~".+_rejected"}, "stream", "$1", "metric", "(.+)_rejected")
          )
        labels: {severity: warning}
        annotations:
          summary: More than 1% of a stream's records are rejected.
          runbook: docs/runbook.md#streamevalrecordsrejected
          description: |-
            {{ $labels.monitor }} rejects over 1% of its {{ $labels.stream }}
            {{- with printf "topk(1, increase(streameval_rejections_total{monitor=%q,stream=%q}[10m]))" $labels.monitor $labels.stream | query }}, mostly as {{ first . | label "reason" }}{{ end }}, since {{ humanizeTimestamp $value }}.

      - alert: StreamevalDataMisread
        expr: min without (kind, model, slice_by, slice) (streameval:cause{kind="stream", metric!~"unmatched|ids|.+_(silence|rejected)"})
        labels: {severity: warning}
        annotations:
          summary: The config seems to misread the data, or records come too late to count.
          runbook: docs/runbook.md#streamevaldatamisread
          description: '{{ $labels.monitor }} has a warning about {{ $labels.metric }}. The status page names the likely mend.'

      - alert: StreamevalLimitReached
        expr: min without (kind) (streameval:cause{kind="limit"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Models, classes or slice values are being counted as __other__.
          runbook: docs/runbook.md#streamevallimitreached
          description: '{{ $labels.monitor }} went past {{ $labels.limit }} about {{ printf "%.0f" $value }} times in 1h.'

      # ---- The daemon

      - alert: StreamevalMonitorDown
        expr: min without (kind) (streameval:cause{kind="down"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A fault has stopped one monitor, so its models are not watched.
          runbook: docs/runbook.md#streamevalmonitordown
          description: |-
            {{ $labels.monitor }} has stopped
            {{- with printf "count(streameval:raised{kind='down',job=%q,monitor=%q})" $labels.job $labels.monitor | query }} on {{ first . | value }} replica(s){{ end }}. The log and the status page give the cause.

      # `for` outlasts the 7m in which the jump of a restart looks like growth.
      - alert: StreamevalFallingBehind
        expr: min without (kind) (streameval:cause{kind="behind"})
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: A monitor is behind its topics and is not catching up.
          runbook: docs/runbook.md#streamevalfallingbehind
          description: |-
            {{ $labels.monitor }} is {{ humanizeDuration $value }} behind, so its models are not judged
            {{- with printf "max(last_over_time(streameval:lag_records{job=%q}[2m]))" $labels.job | query }}; {{ first . | value | printf "%.0f" }} records are unread{{ end }}.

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
        expr: min without (kind) (streameval:cause{kind="topic"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A configured topic does not exist.
          runbook: docs/runbook.md#streamevaltopicmissing
          description: 'The topic {{ $labels.topic }} of {{ $labels.monitor }} has been missing for at least 5m.'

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

      - alert: StreamevalReloadFailed
        expr: count by (job) (streameval_config_reload_failed == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An edit of the config was refused, so the monitors run as they did before it.
          runbook: docs/runbook.md#streamevalreloadfailed
          description: '{{ $value }} replica(s) of {{ $labels.job }} refused the edited config. The log gives the cause.'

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
