apiVersion: v1
kind: Service
metadata:
  name: {{ include "streameval.name" . }}
  labels: {{- include "streameval.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A pod is not ready while it reads a backlog, and must be scraped all the same.
  publishNotReadyAddresses: true
  selector: {{- include "streameval.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 10473, targetPort: http}
