# One bridge on every client of a node pool, from the envd-bridge package. It needs a variable:
#   nomad var put nomad/jobs/envd-bridge api_key=@api-key tls_cert=@cert.pem tls_key=@key.pem
variable "node_pool" {
  type    = string
  default = "default"
}

job "envd-bridge" {
  type      = "system"
  node_pool = var.node_pool

  group "bridge" {
    network {
      port "https" {
        static = 8443
      }
    }

    service {
      name     = "envd-bridge"
      port     = "https"
      provider = "nomad"

      check {
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"
      }
    }

    task "bridge" {
      # The bridge dials sockets of VMMs all over the host, so it cannot live in a chroot.
      driver       = "raw_exec"
      kill_timeout = "30s"

      config {
        command = "/usr/bin/envd-bridge"
        args = [
          "serve",
          "--listen=tcp://0.0.0.0:${NOMAD_PORT_https}",
          "--api-key-file=${NOMAD_SECRETS_DIR}/api-key",
          "--tls-cert=${NOMAD_SECRETS_DIR}/tls.crt",
          "--tls-key=${NOMAD_SECRETS_DIR}/tls.key",
          "--state-dir=/var/lib/envd-bridge",
        ]
      }

      template {
        destination = "secrets/api-key"
        perms       = "600"
        data        = "{{ with nomadVar \"nomad/jobs/envd-bridge\" }}{{ .api_key }}{{ end }}"
      }

      template {
        destination   = "secrets/tls.crt"
        data          = "{{ with nomadVar \"nomad/jobs/envd-bridge\" }}{{ .tls_cert }}{{ end }}"
        change_mode   = "signal"
        change_signal = "SIGHUP"
      }

      template {
        destination   = "secrets/tls.key"
        perms         = "600"
        data          = "{{ with nomadVar \"nomad/jobs/envd-bridge\" }}{{ .tls_key }}{{ end }}"
        change_mode   = "signal"
        change_signal = "SIGHUP"
      }

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
