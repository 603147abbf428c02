# One bridge on every node that runs sandboxes. It needs two secrets:
#   kubectl create secret generic envd-bridge --from-file=api-key
#   kubectl create secret tls envd-bridge-tls --cert=cert.pem --key=key.pem
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: envd-bridge
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: envd-bridge
  template:
    metadata:
      labels:
        app.kubernetes.io/name: envd-bridge
    spec:
      nodeSelector:
        envd/sandboxes: "true"
      # Guests are reached at the node's own addresses, and AF_VSOCK belongs to the node.
      hostNetwork: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      containers:
        - name: bridge
          # Built by packaging/docker/bridge.Dockerfile; name your registry here.
          image: registry.example.com/envd-bridge:1.0.0
          args:
            - serve
            - --listen=tcp://0.0.0.0:8443
            - --api-key-file=/etc/envd/key/api-key
            - --tls-cert=/etc/envd/tls/tls.crt
            - --tls-key=/etc/envd/tls/tls.key
            - --state-dir=/var/lib/envd-bridge
          ports:
            - { name: https, containerPort: 8443 }
          readinessProbe:
            httpGet: { path: /health, port: https, scheme: HTTPS }
          livenessProbe:
            httpGet: { path: /health, port: https, scheme: HTTPS }
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # A jailed VMM's socket belongs to that VMM's account.
              add: [DAC_OVERRIDE]
          volumeMounts:
            - { name: key, mountPath: /etc/envd/key, readOnly: true }
            - { name: tls, mountPath: /etc/envd/tls, readOnly: true }
            - { name: state, mountPath: /var/lib/envd-bridge }
            - { name: guests, mountPath: /srv/jailer, mountPropagation: HostToContainer }
      volumes:
        - name: key
          secret: { secretName: envd-bridge }
        - name: tls
          secret: { secretName: envd-bridge-tls }
        - name: state
          hostPath: { path: /var/lib/envd-bridge, type: DirectoryOrCreate }
        # Where the VMMs keep their vsock sockets. Mounted at the same path, so addresses match.
        - name: guests
          hostPath: { path: /srv/jailer, type: DirectoryOrCreate }
