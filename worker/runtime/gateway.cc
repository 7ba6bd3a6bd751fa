#include "worker/runtime/gateway.h"

#include <string_view>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text.h"
#include "common/url.h"
#include "worker/runtime/http_answers.h"

namespace covey::worker {
namespace {

internal::HttpPiece NotFound() {
  return PlainAnswer(404, "No application has this path. /-/routes lists those that there are.\n");
}

}  // namespace

void Gateway::OnOrder(const internal::ServingOrder::Gateway& order) {
  number_ = order.number();
  options_ = order.options();
  routes_ = {order.deployments().begin(), order.deployments().end()};
  router_.SetHttpOptions(options_);
  if (order.completes_routes()) router_.OnRoutesComplete();
  world_.Listen(number_, order.listens() ? &options_ : nullptr);
}

void Gateway::OnListening(uint64_t number, const absl::StatusOr<std::string>& address) {
  if (number != number_) return;
  internal::ServingNews::Gateway& news = *mail_.ToHead().mutable_serving()->mutable_gateway();
  news.set_number(number);
  address.ok() ? news.set_address(*address) : news.set_error(ToUtf8(address.status().message()));
}

const Gateway::Routes::value_type* Gateway::Match(const std::string& path) const {
  const std::string plain = WithoutEscapes(path);
  for (std::string_view rest = plain; !rest.empty();) {
    if (const auto found = routes_.find(rest); found != routes_.end()) return &*found;
    const size_t slash = rest.rfind('/');
    rest = rest.substr(0, slash == std::string_view::npos ? 0 : slash);
  }
  const auto root = routes_.find("/");
  return root == routes_.end() ? nullptr : &*root;
}

internal::HttpPiece Gateway::ListRoutes() const {
  const auto pair = [](std::string* text, const Routes::value_type& route) {
    const std::string application = route.second.substr(0, route.second.find('/'));
    absl::StrAppend(text, JsonQuote(route.first), ":", JsonQuote(application));
  };
  return PlainAnswer(200, absl::StrCat("{", absl::StrJoin(routes_, ",", pair), "}"),
                     "application/json");
}

std::optional<internal::HttpPiece> Gateway::Screen(const internal::HttpRequest& request) {
  if (request.path() == "/-/healthz") return PlainAnswer(200, "success");
  if (request.path() == "/-/routes") return ListRoutes();
  const Routes::value_type* route = Match(request.path());
  if (!route) return NotFound();
  if (router_.Refuses(route->second)) return AnswerFor(internal::Failure::BACK_PRESSURE);
  return std::nullopt;
}

void Gateway::Submit(uint64_t ticket, internal::HttpRequest request, internal::Value body) {
  if (body.has_blob()) *body.mutable_blob()->add_copies() = mail_.self_peer();
  const Routes::value_type* route = Match(request.path());
  if (!route) {
    objects_.Discard(body);
    return world_.Respond(ticket, NotFound(), true);
  }
  request.set_route_prefix(route->first);
  request.set_root_path(options_.root_path());

  internal::Call call;
  ObjectId{mail_.self(), kFirstHttpSerial + ticket}.WriteTo(call.mutable_id());
  call.set_name("__call__");
  call.set_deployment(route->second);
  call.mutable_http()->Swap(&request);
  if (body.has_blob()) {
    objects_.Expect(BodyId(ticket), 0);
    objects_.Set(BodyId(ticket), std::move(body));
    BodyId(ticket).WriteTo(call.add_dependencies()->mutable_id());
    call.set_arguments_are_stored(true);
  } else {
    call.set_arguments(std::move(*body.mutable_data()));
  }
  router_.Add(calls_.Add(std::move(call)));
}

void Gateway::Abandon(uint64_t ticket) {
  if (PendingCall* request = calls_.Find(kFirstHttpSerial + ticket)) router_.Cancel(*request);
}

void Gateway::Credit(uint64_t ticket, uint64_t bytes) {
  if (PendingCall* request = calls_.Find(kFirstHttpSerial + ticket))
    router_.Credit(*request, bytes);
}

}  // namespace covey::worker
