# Lets steps reach only each other, which tests on several hosts need. Widen it if your builds download anything.
# It has no effect on pods with `hostNetwork`, nor where the cluster's network plugin ignores policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: npuci-steps}
spec:
  podSelector: {matchExpressions: [{key: npuci/group, operator: Exists}]}
  policyTypes: [Ingress, Egress]
  ingress: [{from: [{podSelector: {matchExpressions: [{key: npuci/group, operator: Exists}]}}]}]
  egress: [{to: [{podSelector: {matchExpressions: [{key: npuci/group, operator: Exists}]}}]}]
