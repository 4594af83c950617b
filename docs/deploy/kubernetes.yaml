# Three nodes, each a broker and a voter, for Kubernetes 1.28 or later. Set the image and the bucket,
# and create the secret "tarn-s3" with the keys access-key and secret-key.
apiVersion: v1
kind: Service
metadata:
  name: tarn
spec:
  clusterIP: None
  # A node is ready only once it has a quorum, so the voters must find each other before that.
  publishNotReadyAddresses: true
  selector: {app: tarn}
  ports:
    - {name: kafka, port: 9092}
    - {name: controller, port: 9093}
    - {name: http, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tarn
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tarn}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tarn
spec:
  serviceName: tarn
  replicas: 3
  podManagementPolicy: Parallel
  # Readiness does not wait for replicas to catch up, so restart pods by hand: see docs/guides/upgrading.md.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: tarn}
  template:
    metadata:
      labels: {app: tarn}
    spec:
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: tarn}
      containers:
        - name: tarn
          image: tarn
          args: [broker]
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: KAFKA_NODE_ID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
            - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://:9093"}
            - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://tarn-$(KAFKA_NODE_ID).tarn.$(NAMESPACE).svc:9092"}
            - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
            - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "0@tarn-0.tarn:9093,1@tarn-1.tarn:9093,2@tarn-2.tarn:9093"}
            - {name: KAFKA_DEFAULT_REPLICATION_FACTOR, value: "3"}
            - {name: KAFKA_MIN_INSYNC_REPLICAS, value: "2"}
            # The kubelet probes the pod's address, which the default of 127.0.0.1 would not answer on.
            - {name: KAFKA_TARN_HTTP_LISTEN, value: ":8080"}
            - {name: KAFKA_TARN_HTTP_EXPOSE_HEALTH, value: "true"}
            - {name: KAFKA_URSA_STORAGE_ENABLE, value: "true"}
            - {name: KAFKA_URSA_STORAGE_BACKEND_TYPE, value: S3}
            - {name: KAFKA_URSA_STORAGE_S3_BUCKET, value: my-bucket}
            - {name: KAFKA_URSA_STORAGE_S3_REGION, value: us-east-1}
            - name: KAFKA_URSA_STORAGE_S3_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: tarn-s3, key: access-key}}
            - name: KAFKA_URSA_STORAGE_S3_SECRET_KEY
              valueFrom: {secretKeyRef: {name: tarn-s3, key: secret-key}}
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: controller, containerPort: 9093}
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tarn}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
