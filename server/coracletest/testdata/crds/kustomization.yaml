resources:
- sensors.yaml
