# One bridge on every node that is labelled envd/sandboxes=true, and one address for all. docs/operating.md has the rest.
# Set the image and the domain below. It needs two secrets, and a ReadWriteMany claim named envd-shared:
#   kubectl create secret generic envd-bridge --from-file=api-key
#   kubectl create secret tls envd-bridge-tls --cert=cert.pem --key=key.pem
apiVersion: v1
kind: Service
metadata:
  name: envd-bridge
spec:
  type: LoadBalancer
  selector:
    app.kubernetes.io/name: envd-bridge
  ports:
    - { name: https, port: 443, targetPort: https }
---
# A headless Service for peer discovery: its name resolves to the bridges that are ready.
apiVersion: v1
kind: Service
metadata:
  name: envd-bridge-peers
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: envd-bridge
  ports:
    - { name: https, port: 8443 }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: envd-bridge
spec:
  # Running guests die with their pod, so drain a node before you delete its pod.
  updateStrategy:
    type: OnDelete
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
      dnsPolicy: ClusterFirstWithHostNet
      # The pod's pause process then reaps the VMMs that have exited.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      containers:
        - name: bridge
          # Built by packaging/docker/bridge.Dockerfile; name your registry here.
          image: registry.example.com/envd-bridge:1.1.0
          args:
            - serve
            - --listen=tcp://0.0.0.0:8443
            - --advertise=$(POD_IP):8443
            - --node=$(NODE_NAME)
            - --peers=dns://envd-bridge-peers
            - --domain=sbx.example.com
            - --api-key-file=/etc/envd/key/api-key
            - --tls-cert=/etc/envd/tls/tls.crt
            - --tls-key=/etc/envd/tls/tls.key
            - --state-dir=/var/lib/envd-bridge
            - --shared-dir=/mnt/envd
            - --launcher=/usr/lib/envd/launchers/qemu
          env:
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
          ports:
            - { name: https, containerPort: 8443 }
          # There is no liveness probe, since a restart would end the guests.
          readinessProbe:
            httpGet: { path: /health, port: https, scheme: HTTPS }
            periodSeconds: 2
          # The guests' memory is charged to the pod, so the pod has no memory limit. Use --max-memory.
          resources:
            requests: { cpu: 250m, memory: 128Mi }
          securityContext:
            # For /dev/kvm. A device plugin can provide it instead.
            privileged: true
          volumeMounts:
            - { name: key, mountPath: /etc/envd/key, readOnly: true }
            - { name: tls, mountPath: /etc/envd/tls, readOnly: true }
            - { name: state, mountPath: /var/lib/envd-bridge }
            - { name: launcher, mountPath: /var/lib/envd }
            - { name: shared, mountPath: /mnt/envd }
            - { name: guests, mountPath: /srv/jailer, mountPropagation: HostToContainer }
      volumes:
        - name: key
          secret: { secretName: envd-bridge }
        - name: tls
          secret: { secretName: envd-bridge-tls }
        - name: state
          hostPath: { path: /var/lib/envd-bridge, type: DirectoryOrCreate }
        # Templates that are made by hand, and paused guests.
        - name: launcher
          hostPath: { path: /var/lib/envd, type: DirectoryOrCreate }
        - name: shared
          persistentVolumeClaim: { claimName: envd-shared }
        # Where the VMMs of registered guests keep their sockets. Mounted at the same path, so addresses match.
        - name: guests
          hostPath: { path: /srv/jailer, type: DirectoryOrCreate }
