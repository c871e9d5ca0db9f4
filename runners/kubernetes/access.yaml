# All that npuci needs of a cluster: kubectl apply -f access.yaml
# For another namespace, replace `npuci` wherever it follows `namespace:`, and in the Namespace's name.
apiVersion: v1
kind: Namespace
metadata: {name: npuci}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: npuci, namespace: npuci}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: npuci, namespace: npuci}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, list, watch]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]} # Kubernetes 1.35 and later ask for both
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, delete]} # one for each run, to own its pods
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create, delete]} # only with Volcano
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: npuci, namespace: npuci}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: npuci}
subjects: [{kind: ServiceAccount, name: npuci, namespace: npuci}]
---
# The rest is optional. With it, a job that no node can hold is an error at once, and not after `cards.wait`.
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
