name: fusion_example
version: "1.0.0"
config-version: 2
profile: fusion_example
flags:
  send_anonymous_usage_stats: false
