# Prometheus alert rules for h2ws. docs/operating.md says what to do about each.
# Each has a least count, so that one user of a quiet zone raises no alert.
groups:
  - name: h2ws
    rules:
      - alert: WebSocketHandshakesFail
        expr: |
          sum without (transport, status) (increase(h2ws_zone_handshakes_total{status="5xx"}[5m])) >= 10
          and
          sum without (transport, status) (increase(h2ws_zone_handshakes_total{status="5xx"}[5m]))
            > 0.05 * sum without (transport, status) (increase(h2ws_zone_handshakes_total[5m]))
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Over 5% of the WebSocket handshakes in {{ $labels.zone }} on {{ $labels.instance }} get 5xx.

      - alert: WebSocketBackendDropsSockets
        expr: |
          sum without (transport, reason, by) (
            increase(h2ws_zone_websockets_closed_total{reason="ws_no_close", by="backend"}[5m])) >= 10
          and
          sum without (transport, reason, by) (
            increase(h2ws_zone_websockets_closed_total{reason="ws_no_close", by="backend"}[5m]))
            > 0.05 * sum without (transport) (max_over_time(h2ws_zone_websockets_open[5m]))
        labels:
          severity: critical
        annotations:
          summary: A backend of {{ $labels.zone }} on {{ $labels.instance }} dropped over 5% of its WebSockets without a Close.

      - alert: WebSocketServerDropsSockets
        expr: |
          sum without (transport, reason, by) (
            increase(h2ws_zone_websockets_closed_total{reason="host_reset"}[5m])) >= 10
        labels:
          severity: warning
        annotations:
          summary: A worker on {{ $labels.instance }} crashed or was stopped with WebSockets of {{ $labels.zone }} open.

      - alert: WebSocketsTimeOut
        expr: |
          sum without (transport, reason, by) (
            increase(h2ws_zone_websockets_closed_total{reason="timeout"}[15m])) >= 20
          and
          sum without (transport, reason, by) (
            increase(h2ws_zone_websockets_closed_total{reason="timeout"}[15m]))
            > 0.5 * sum without (transport, reason, by) (increase(h2ws_zone_websockets_closed_total[15m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Most WebSockets in {{ $labels.zone }} on {{ $labels.instance }} end by a timeout.

      - alert: WebSocketLimitsCloseSockets
        expr: |
          sum without (transport, reason, by) (
            increase(h2ws_zone_websockets_closed_total{reason=~"ws_too_big|ws_too_fast|ws_error"}[15m])) >= 20
        labels:
          severity: info
        annotations:
          summary: WebSockets in {{ $labels.zone }} on {{ $labels.instance }} are closed for passing a limit.

      - alert: WebSocketSharedConnectionsFail
        expr: |
          increase(h2ws_backend_connections_lost_total[15m])
            + increase(h2ws_backend_stalls_total[15m]) >= 5
        labels:
          severity: warning
        annotations:
          summary: Shared connections from {{ $labels.instance }} to a backend stall, or are lost with their WebSockets.

      - alert: WebSocketOldWorkersStay
        expr: h2ws_old_workers > 0
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: WebSockets have kept old workers running on {{ $labels.instance }} for 6 hours.

      - alert: WebSocketTableIsIncomplete
        expr: h2ws_websockets_unlisted > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The list of open WebSockets on {{ $labels.instance }} leaves some out.
