def pytest_terminal_summary(terminalreporter):
    counts = [
        count
        for report in terminalreporter.getreports("passed")
        for name, count in report.user_properties
        if name == "differential_calls"
    ]
    if counts:
        terminalreporter.write_line(
            f"{sum(counts)} calls of {len(counts)} rules agreed with TensorFlow"
        )
