# Rights that npuci can do without, and that only the cluster's administrator may give. Put the namespace into the
# last line, then: kubectl -n NAMESPACE apply -f optional-access.yaml

# With these, the pods of a test across hosts are one of Volcano's groups.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: npuci-volcano}
rules:
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: npuci-volcano}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: npuci-volcano}
subjects: [{kind: ServiceAccount, name: npuci}]
---
# With this, npuci knows the nodes' CPU, and reuses no pass after their kernels or labels change.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: npuci-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: npuci-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: npuci-nodes}
subjects: [{kind: ServiceAccount, name: npuci, namespace: npuci}]
