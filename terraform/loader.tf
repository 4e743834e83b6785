# For a stock image: the loader that this module makes, or the one that the user gives as `loader`.
module "loader" {
  source = "./modules/user-data/loader"
  count  = var.stock_image ? 1 : 0
  tags   = var.tags

  payload_id = one(terraform_data.stream[*].id)
}

module "region" {
  source = "./modules/internal/region"
}

locals {
  given_loaders = var.loader[*]
  has_loader    = var.stock_image || length(local.given_loaders) > 0

  # The loader's CODE= line says in which region its code was stored.
  given_loader_region = nonsensitive(sensitive(
    try(jsondecode(regex("(?m)^CODE=(\\{.*\\})", var.loader)[0]).region, "")
  ))
  loader_problem = (
    length(local.given_loaders) == 0 ? "" :
    var.stock_image ? "stock_image makes its own loader. Remove the loader argument." :
    local.given_loader_region == "" ? "loader does not say where its code is. Use it exactly as it was printed." :
    local.given_loader_region != module.region.name ? "loader is for ${local.given_loader_region}, but the provider's region is ${module.region.name}. Set stock_image = true in its place." :
    ""
  )
}
