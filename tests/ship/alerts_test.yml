# For promtool. Only the zone "bad" is to raise an alert, and only for a while.
rule_files:
  - ../../monitoring/alerts.yml
tests:
  - name: 5xx counts by share and by number, across transports, and 4xx does not
    interval: 1m
    input_series:
      - series: 'h2ws_zone_handshakes_total{instance="web", zone="bad", transport="h2", status="101"}'
        values: 0+10x30
      - series: 'h2ws_zone_handshakes_total{instance="web", zone="bad", transport="h2", status="5xx"}'
        values: 0x10 1+1x9 10x10
      - series: 'h2ws_zone_handshakes_total{instance="web", zone="bad", transport="http/1.1", status="5xx"}'
        values: 0x10 2+2x9 20x10
      - series: 'h2ws_zone_handshakes_total{instance="web", zone="busy", transport="h2", status="101"}'
        values: 0+1000x30
      - series: 'h2ws_zone_handshakes_total{instance="web", zone="busy", transport="h2", status="5xx"}'
        values: 0+10x30
      - series: 'h2ws_zone_handshakes_total{instance="web", zone="quiet", transport="h2", status="5xx"}'
        values: 0+1x30
      - series: 'h2ws_zone_handshakes_total{instance="web", zone="denied", transport="h2", status="4xx"}'
        values: 0+100x30
      - series: 'h2ws_zone_handshakes_total{instance="web", zone="denied", transport="h2", status="5xx"}'
        values: 0x30
    alert_rule_test:
      - eval_time: 10m
        alertname: WebSocketHandshakesFail
        exp_alerts: []
      - eval_time: 18m
        alertname: WebSocketHandshakesFail
        exp_alerts:
          - exp_labels: {instance: web, zone: bad, severity: critical}
            exp_annotations:
              summary: Over 5% of the WebSocket handshakes in bad on web get 5xx.
      - eval_time: 28m
        alertname: WebSocketHandshakesFail
        exp_alerts: []

  - name: a killed backend counts, and users who leave or a drain do not
    interval: 1m
    input_series:
      - series: 'h2ws_zone_websockets_open{instance="web", zone="bad", transport="h2"}'
        values: 100x10 0x20
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="bad", transport="h2", reason="ws_no_close", by="backend"}'
        values: 0x10 100x20
      - series: 'h2ws_zone_websockets_open{instance="web", zone="left", transport="h2"}'
        values: 100x10 0x20
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="left", transport="h2", reason="peer_reset", by="client"}'
        values: 0x10 50x20
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="left", transport="h2", reason="ws_no_close", by="client"}'
        values: 0x10 25x20
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="left", transport="h2", reason="ws_drain", by="server"}'
        values: 0x10 25x20
      - series: 'h2ws_zone_websockets_open{instance="web", zone="busy", transport="h2"}'
        values: 10000x30
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="busy", transport="h2", reason="ws_no_close", by="backend"}'
        values: 0+10x30
      - series: 'h2ws_zone_websockets_open{instance="web", zone="quiet", transport="h2"}'
        values: 2x10 0x20
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="quiet", transport="h2", reason="ws_no_close", by="backend"}'
        values: 0x10 2x20
    alert_rule_test:
      - eval_time: 10m
        alertname: WebSocketBackendDropsSockets
        exp_alerts: []
      - eval_time: 12m
        alertname: WebSocketBackendDropsSockets
        exp_alerts:
          - exp_labels: {instance: web, zone: bad, severity: critical}
            exp_annotations:
              summary: A backend of bad on web dropped over 5% of its WebSockets without a Close.
      - eval_time: 20m
        alertname: WebSocketBackendDropsSockets
        exp_alerts: []

  - name: a crash counts, and a restart that zeroes the counters does not
    interval: 1m
    input_series:
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="bad", transport="h2", reason="host_reset", by="server"}'
        values: 0x10 50x20
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="restarted", transport="h2", reason="host_reset", by="server"}'
        values: 50x10 0x20
    alert_rule_test:
      - eval_time: 10m
        alertname: WebSocketServerDropsSockets
        exp_alerts: []
      - eval_time: 12m
        alertname: WebSocketServerDropsSockets
        exp_alerts:
          - exp_labels: {instance: web, zone: bad, severity: warning}
            exp_annotations:
              summary: A worker on web crashed or was stopped with WebSockets of bad open.
      - eval_time: 20m
        alertname: WebSocketServerDropsSockets
        exp_alerts: []

  - name: timeouts count once they are most endings
    interval: 1m
    input_series:
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="bad", transport="h2", reason="timeout", by="server"}'
        values: 0+10x60
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="bad", transport="h2", reason="complete", by="client"}'
        values: 0+2x60
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="mobile", transport="h2", reason="timeout", by="server"}'
        values: 0+10x60
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="mobile", transport="h2", reason="complete", by="client"}'
        values: 0+50x60
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="quiet", transport="h2", reason="timeout", by="server"}'
        values: 0+1x60
    alert_rule_test:
      - eval_time: 10m
        alertname: WebSocketsTimeOut
        exp_alerts: []
      - eval_time: 40m
        alertname: WebSocketsTimeOut
        exp_alerts:
          - exp_labels: {instance: web, zone: bad, severity: warning}
            exp_annotations:
              summary: Most WebSockets in bad on web end by a timeout.

  - name: the limits count together
    interval: 1m
    input_series:
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="bad", transport="h2", reason="ws_too_big", by="server"}'
        values: 0x20 12x30
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="bad", transport="h2", reason="ws_too_fast", by="server"}'
        values: 0x20 12x30
      - series: 'h2ws_zone_websockets_closed_total{instance="web", zone="drained", transport="h2", reason="ws_drain", by="server"}'
        values: 0x20 500x30
    alert_rule_test:
      - eval_time: 20m
        alertname: WebSocketLimitsCloseSockets
        exp_alerts: []
      - eval_time: 25m
        alertname: WebSocketLimitsCloseSockets
        exp_alerts:
          - exp_labels: {instance: web, zone: bad, severity: info}
            exp_annotations:
              summary: WebSockets in bad on web are closed for passing a limit.
      - eval_time: 45m
        alertname: WebSocketLimitsCloseSockets
        exp_alerts: []

  - name: one shared connection may be lost
    interval: 1m
    input_series:
      - series: 'h2ws_backend_connections_lost_total{instance="web"}'
        values: 0x10 1x20 4x30
      - series: 'h2ws_backend_stalls_total{instance="web"}'
        values: 0x31 3x30
    alert_rule_test:
      - eval_time: 15m
        alertname: WebSocketSharedConnectionsFail
        exp_alerts: []
      - eval_time: 35m
        alertname: WebSocketSharedConnectionsFail
        exp_alerts:
          - exp_labels: {instance: web, severity: warning}
            exp_annotations:
              summary: Shared connections from web to a backend stall, or are lost with their WebSockets.
      - eval_time: 55m
        alertname: WebSocketSharedConnectionsFail
        exp_alerts: []

  - name: old workers may stay for some hours
    interval: 1m
    input_series:
      - series: 'h2ws_old_workers{instance="web"}'
        values: 1x400 0x20
    alert_rule_test:
      - eval_time: 5h
        alertname: WebSocketOldWorkersStay
        exp_alerts: []
      - eval_time: 390m
        alertname: WebSocketOldWorkersStay
        exp_alerts:
          - exp_labels: {instance: web, severity: warning}
            exp_annotations:
              summary: WebSockets have kept old workers running on web for 6 hours.
      - eval_time: 410m
        alertname: WebSocketOldWorkersStay
        exp_alerts: []

  - name: the table may be full for a moment
    interval: 1m
    input_series:
      - series: 'h2ws_websockets_unlisted{instance="web"}'
        values: 0x10 7x30 0x10
    alert_rule_test:
      - eval_time: 20m
        alertname: WebSocketTableIsIncomplete
        exp_alerts: []
      - eval_time: 35m
        alertname: WebSocketTableIsIncomplete
        exp_alerts:
          - exp_labels: {instance: web, severity: info}
            exp_annotations:
              summary: The list of open WebSockets on web leaves some out.
      - eval_time: 50m
        alertname: WebSocketTableIsIncomplete
        exp_alerts: []
