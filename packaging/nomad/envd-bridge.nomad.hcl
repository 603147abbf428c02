# One bridge on every client of a node pool, from the envd-bridge package. docs/operating.md has the whole setup.
#   nomad var put nomad/jobs/envd-bridge api_key=@api-key tls_cert=@cert.pem tls_key=@key.pem
#   nomad job run -var domain=sbx.example.com envd-bridge.nomad.hcl
variable "domain" {
  type        = string
  description = "Sandboxes are <port>-<id>.DOMAIN"
}

variable "node_pool" {
  type    = string
  default = "default"
}

variable "shared_dir" {
  type        = string
  default     = "/mnt/envd"
  description = "Every node mounts the same directory here"
}

variable "bridge" {
  type    = string
  default = "/usr/bin/envd-bridge"
}

variable "launcher" {
  type    = string
  default = "/usr/lib/envd/launchers/qemu"
}

variable "flags" {
  type        = list(string)
  default     = ["--builder=/usr/bin/envd-template"]
  description = "More flags of `envd-bridge serve`, such as --egress or --max-memory"
}

job "envd-bridge" {
  type      = "system"
  node_pool = var.node_pool

  update {
    max_parallel = 1
  }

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
        command = var.bridge
        args = concat([
          "serve",
          "--listen=tcp://0.0.0.0:${NOMAD_PORT_https}",
          "--advertise=${NOMAD_ADDR_https}",
          "--node=${node.unique.name}",
          "--peers=${NOMAD_TASK_DIR}/peers",
          "--domain=${var.domain}",
          "--api-key-file=${NOMAD_SECRETS_DIR}/api-key",
          "--tls-cert=${NOMAD_SECRETS_DIR}/tls.crt",
          "--tls-key=${NOMAD_SECRETS_DIR}/tls.key",
          "--state-dir=/var/lib/envd-bridge",
          "--shared-dir=${var.shared_dir}",
          "--launcher=${NOMAD_TASK_DIR}/launcher",
        ], var.flags)
      }

      # The bridge reads this every second.
      template {
        destination = "local/peers"
        change_mode = "noop"
        data        = <<-END
          {{ range nomadService "envd-bridge" }}{{ .Address }}:{{ .Port }}
          {{ end }}
        END
      }

      # Nomad kills all that is left in a task's cgroup, and guests must outlast a restart of the bridge.
      template {
        destination = "local/launcher"
        perms       = "755"
        data        = <<-END
          #!/bin/sh -e
          if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
            mkdir -p /sys/fs/cgroup/envd-guests
            echo 0 >/sys/fs/cgroup/envd-guests/cgroup.procs
          fi
          exec ${var.launcher} "$@"
        END
      }

      template {
        destination   = "secrets/api-key"
        perms         = "600"
        data          = "{{ with nomadVar \"nomad/jobs/envd-bridge\" }}{{ .api_key }}{{ end }}"
        change_mode   = "signal"
        change_signal = "SIGHUP"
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
