# HAProxy in front of the bridges, on every client of a node pool. Point the domain's DNS records at those clients.
# It passes TLS through, so it needs no certificate and no configuration for HTTP/2 or WebSockets.
variable "node_pool" {
  type    = string
  default = "default"
}

variable "port" {
  type    = number
  default = 443
}

job "envd-balancer" {
  type      = "system"
  node_pool = var.node_pool

  group "balancer" {
    network {
      port "https" {
        static = var.port
      }
    }

    task "haproxy" {
      driver = "raw_exec"

      config {
        command = "/usr/sbin/haproxy"
        args    = ["-W", "-db", "-f", "${NOMAD_TASK_DIR}/haproxy.cfg"]
      }

      # On this signal a new worker takes new connections, and the old one finishes its own.
      template {
        destination   = "local/haproxy.cfg"
        change_mode   = "signal"
        change_signal = "SIGUSR2"
        splay         = "1s"
        data          = <<-END
          global
            maxconn 8192

          listen envd
            bind :{{ env "NOMAD_PORT_https" }}
            mode tcp
            balance roundrobin
            # A command's stream may be silent for hours.
            timeout client 24h
            timeout server 24h
            option tcpka
            timeout connect 1s
            retries 3
            option redispatch 1
            # The check carries no secret, and clients verify the certificate themselves.
            option httpchk
            http-check send meth GET uri /health ver HTTP/1.1 hdr Host envd
            default-server check check-ssl verify none inter 1s fall 3 rise 1
          {{ range nomadService "envd-bridge" }}
            server {{ .ID }} {{ .Address }}:{{ .Port }}
          {{ end }}
        END
      }

      resources {
        cpu    = 500
        memory = 256
      }
    }
  }
}
