apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: isolinenoskippedverification
  annotations:
    description: Certificates of clients and of backends are checked.
spec:
  crd:
    spec:
      names:
        kind: IsolineNoSkippedVerification
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package isolinenoskippedverification

        import future.keywords

        subject := input.review.object

        violation contains {"msg": msg} if {
          subject.spec.virtualhost.tls.clientValidation.skipClientCertValidation
          msg := "spec.virtualhost.tls.clientValidation.skipClientCertValidation is not allowed"
        }

        violation contains {"msg": msg} if {
          some [field, tls] in frontends
          tls.validation.mode == "AllowInsecureFallback"
          msg := sprintf("spec.tls.frontend.%v.validation.mode must not be AllowInsecureFallback", [field])
        }

        frontends contains ["default", subject.spec.tls.frontend["default"]]

        frontends contains [sprintf("perPort[%v].tls", [i]), entry.tls] if some i, entry in subject.spec.tls.frontend.perPort

        violation contains {"msg": msg} if {
          some [field, server] in over_tls
          not server.validation
          msg := sprintf("%v.validation is required, since the connection uses TLS", [field])
        }

        over_tls contains [sprintf("spec.routes[%v].services[%v]", [i, j]), service] if {
          service := subject.spec.routes[i].services[j]
          service.protocol in {"tls", "h2"}
        }

        over_tls contains [sprintf("spec.tcpproxy.services[%v]", [i]), service] if {
          some i, service in subject.spec.tcpproxy.services
          service.protocol in {"tls", "h2"}
        }

        over_tls contains ["spec", subject.spec] if {
          subject.kind == "ExtensionService"
          object.get(subject.spec, "protocol", "h2") == "h2"
        }
