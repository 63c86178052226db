# A patch for Argo CD's ConfigMap argocd-cm: an HTTPRoute is healthy once isoline.dev/Ready is True.
# The script also fits the other kinds that have that condition. Repeat it under a key such as
# resource.customizations.health.projectcontour.io_HTTPProxy.
data:
  resource.customizations.health.gateway.networking.k8s.io_HTTPRoute: |
    local faults = {NotAccepted = true, NotValid = true, PartiallyInvalid = true, Refused = true}
    local waiting = {status = "Progressing", message = "Waiting for isoline"}
    local status, ready, pending = obj.status or {}, nil, nil
    for _, holder in ipairs(status.parents or {status}) do
      for _, condition in ipairs(holder.conditions or {}) do
        if condition.type == "isoline.dev/Ready" then
          if condition.observedGeneration ~= obj.metadata.generation then
            pending = waiting
          elseif condition.status == "True" then
            ready = {status = "Healthy", message = condition.message}
          elseif faults[condition.reason] then
            return {status = "Degraded", message = condition.message}
          else
            pending = {status = "Progressing", message = condition.message}
          end
        end
      end
    end
    return pending or ready or waiting
