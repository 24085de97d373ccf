def fetch(gateway, url, agent="default", **fields):
    with gateway.api(agent) as api:
        return api.post("/v1/fetch", json={"url": url, **fields})


def ok(response):
    assert (response.status_code, response.headers["Doorstep-Outcome"]) == (200, "ok"), (
        response.text
    )
    return response.json()


def refused(response, outcome, reason=None):
    assert response.headers["Content-Type"] == "application/problem+json", response.text
    problem = response.json()
    assert (problem["outcome"], problem["reason"]) == (outcome, reason or problem["reason"]), (
        problem
    )
    assert "text" not in problem
    return problem
