apiVersion: constraints.gatekeeper.sh/v1beta1
kind: IsolineAllowedHostnames
metadata:
  name: allowed-hostnames
spec:
  match:
    kinds:
      - apiGroups: [gateway.networking.k8s.io]
        kinds: [HTTPRoute, GRPCRoute, TLSRoute, ListenerSet]
      - apiGroups: [networking.k8s.io]
        kinds: [Ingress]
      - apiGroups: [projectcontour.io]
        kinds: [HTTPProxy]
  parameters:
    # The name "*" means every namespace, and {namespace} stands for the namespace's name. A wildcard covers
    # one or more labels. A route, listener or Ingress rule without a hostname, and an Ingress's default
    # backend, need the hostname "*". A route under a Service or another route needs no hostname.
    namespaces:
      - name: "*"
        hostnames: ["*.{namespace}.apps.example.com"]
      - name: shop
        hostnames: [shop.example.com, "*.shop.example.com"]
