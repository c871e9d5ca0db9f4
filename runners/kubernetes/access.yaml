# All that npuci needs of a cluster. Whoever administers the namespace may apply it:
#   kubectl -n NAMESPACE apply -f access.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {name: npuci}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: npuci}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, list, watch]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]} # Kubernetes 1.35 and later ask for both
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, delete]} # one for each run, to own its pods
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: npuci}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: npuci}
subjects: [{kind: ServiceAccount, name: npuci}]
