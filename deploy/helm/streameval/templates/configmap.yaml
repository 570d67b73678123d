apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "streameval.name" . }}
  labels: {{- include "streameval.labels" . | nindent 4 }}
data:
  streameval.yaml: | {{- include "streameval.config" . | nindent 4 }}
