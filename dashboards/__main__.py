from dashboards.files import rendered

if __name__ == "__main__":
    for path, text in rendered().items():
        path.write_text(text, encoding="utf-8")
