# Warns of a policy that IAM would refuse as too long. It is no error, since a user may split the
# policy, or attach one of their own.
locals {
  # The statements for chunks, a key and the loader's code are not known when planning.
  room_for_other_statements = 1000
  characters                = length(jsonencode(local.statements)) + local.room_for_other_statements

  # A check warns if it cannot be decided when planning, as with an ARN that is still unknown. So it
  # passes over a few references, which could fill a policy only with names of hundreds of characters.
  fits = length(var.sources) <= 10 ? true : local.characters <= 6144
}

check "policy_size" {
  assert {
    condition = local.fits
    error_message = join(" ", [
      "iam_policy has up to about ${local.characters} characters.",
      "A managed policy may have 6,144, and a role's inline policies 10,240 in all.",
      local.characters <= 10240 ? "Attach it inline, or split" : "So it is too long to attach: split",
      "its resources over several managed policies.",
    ])
  }
}
